"""Reads an input as a job would, without MPI."""

from mpiloc.engine.scheduling.tasks import locate_inputs, survey_inputs
from mpiloc.formats.split_file import ReadTally, SplitFile
from mpiloc.storage.locations import open_reader


def batches_of(source, split_size=1 << 30, tally=None):
    inputs, surveys = survey_inputs({0: source}, locate_inputs({0: source}, ["here"]))
    for _, file in inputs:
        step = split_size if source.is_splittable(file) else max(1, file.size)
        for start in range(0, file.size, step):
            end = min(file.size, start + step)
            with SplitFile(file, open_reader(file, ""), start, end, tally or ReadTally(), surveys[0]) as split:
                yield from source.read(split)


def records_of(source, split_size=1 << 30, tally=None):
    return [record for batch in batches_of(source, split_size, tally) for record in source.records(batch)]
