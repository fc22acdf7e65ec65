"""All that comes before the map: find the input, claim the output, look for a checkpoint, and share out the rest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

import pyarrow as pa

from mpiloc.comm.caches import ask_caches
from mpiloc.comm.group import Group
from mpiloc.formats.base import Format
from mpiloc.formats.split_file import look_into
from mpiloc.formats.tables.base import TableFormat
from mpiloc.imports import without_collection
from mpiloc.mapreduce.batches import empty_batch
from mpiloc.mapreduce.checkpoint.directory import CheckpointDirectory, Restored
from mpiloc.mapreduce.inputs.numbering import number_splits
from mpiloc.mapreduce.inputs.relations import (
    Relation,
    Surveyed,
    relations_of,
    scans_in,
    streamed_scan,
)
from mpiloc.mapreduce.inputs.sources import Join, Source, all_within
from mpiloc.mapreduce.options import Options
from mpiloc.mapreduce.plan.model import Plan, Request
from mpiloc.mapreduce.plan.resumption import can_checkpoint, open_checkpoint
from mpiloc.mapreduce.scheduling.tasks import Share, locate_inputs, plan_job, survey_inputs
from mpiloc.mapreduce.sinks.base import FileSink
from mpiloc.mapreduce.sinks.folders import JobFolders
from mpiloc.storage import Location, StoredFile
from mpiloc.storage.cache.holders import bridged
from mpiloc.storage.cache.local import Cache
from mpiloc.storage.places import Inputs

Files = Sequence[tuple[int, StoredFile]]


class Prepared(NamedTuple):
    hosts: list[str]
    formats: Mapping[int, Format]
    surveys: Mapping[int, Any]
    relations: Sequence[Relation]
    # What the mapper has made of an empty batch.
    empty_batches: Sequence[pa.RecordBatch]
    # The map's, and those of the scans that joins read before it.
    share: Share
    join_shares: Mapping[int, Share]
    folders: JobFolders
    checkpoint: CheckpointDirectory | None
    restored: Restored
    # How many splits this run and the earlier ones have numbered.
    split_count: int
    cache: Cache | None


def prepare(
    job: Request, sources: Sequence[Source], plan: Plan, sink: FileSink | None, options: Options, group: Group
) -> Prepared:
    """Collective. An error is raised on all the ranks, and leaves nothing staged."""
    cache = Cache(options.cache_settings, is_one_pass=True) if options.cache_settings else None
    everyone = group.allgather((group.host, cache is not None))
    hosts = [host for host, _ in everyone]
    formats = dict(enumerate(source for source in all_within(sources) if isinstance(source, Format)))
    paths = [path for source in formats.values() for path in source.paths]
    files, surveyed, read = list[tuple[int, StoredFile]](), dict[int, Surveyed](), list[Location]()
    with group.sharing_errors():
        _load_libraries(formats.values())
        if group.rank == 0:
            files = locate_inputs(formats, hosts)
            # A glob or a link may lead into the output, where the paths as typed do not.
            read += map(Location.parse, [*paths, *(file.url for _, file in files), *options.also_read])
            files, surveyed = _survey(formats, files, sources)
        for place in map(Location.parse, [*paths, *([sink.path] if sink else [])]):
            place.readable.log_in()
    relations, empty_batches = _narrowed(relations_of(sources, group.broadcast(surveyed), group), plan, group)
    surveys = {scan.number: scan.found.survey for relation in relations for scan in scans_in(relation)}
    streamed = {scan.number for scan in map(streamed_scan, relations) if scan}
    joined = [number for number in formats if number not in streamed]
    folders = JobFolders.create(group, sink, Inputs(read), options)
    try:
        checkpoint, restored = None, Restored()
        if options.checkpoint and streamed and can_checkpoint(job, relations, group):
            options = replace(options, checkpoint=folders.checkpoint_place(options.checkpoint))
            checkpoint = open_checkpoint(job, sources, files, surveys, sink.path if sink else None, options, group)
        if checkpoint:
            restored = Restored.find(checkpoint, group, hosts)
        if any(has_cache for _, has_cache in everyone):
            held = ask_caches(group, hosts, cache, [file for _, file in files])
            files = [(number, bridged(file)) for (number, _), file in zip(files, held, strict=True)]
        plans = list[list[Share]]()
        with group.sharing_errors():
            if group.rank == 0:
                mapped = [each for each in files if each[0] in streamed]
                plans = [plan_job(formats, mapped, hosts, options, restored.finished, samples=plan.samples_input)]
                plans += [plan_job(formats, [each for each in files if each[0] == at], hosts, options) for at in joined]
        share, *others = group.scatter(list(zip(*plans, strict=True)))
        split_count = number_splits(formats.values(), share.tasks, restored.split_count, group)
    except BaseException:
        if group.rank == 0:
            folders.discard()
        raise
    join_shares = dict(zip(joined, others, strict=True))
    return Prepared(
        hosts,
        formats,
        surveys,
        relations,
        empty_batches,
        share,
        join_shares,
        folders,
        checkpoint,
        restored,
        split_count,
        cache,
    )


@without_collection()
def _load_libraries(formats: Iterable[Format]) -> None:
    """On all the ranks at once. In the map, the delay would make a rank look slow."""
    for source in formats:
        if isinstance(source, TableFormat):
            import_module(source.library)


def _survey(
    formats: Mapping[int, Format], located: Files, sources: Sequence[Source]
) -> tuple[list[tuple[int, StoredFile]], dict[int, Surveyed]]:
    files, surveys = survey_inputs(formats, located)
    joined = {id(each) for each in all_within(source for source in sources if isinstance(source, Join))}
    surveyed = {}
    for number, source in formats.items():
        own = [file for at, file in files if at == number and file.size]
        is_table = isinstance(source, TableFormat) and source.gives_its_table and bool(surveys[number].names)
        schema = surveys[number].schema if is_table else None
        if schema is None and id(source) in joined:
            schema = _first_schema(source, own, surveys[number])
        surveyed[number] = Surveyed(surveys[number], sum(file.size for file in own), schema, is_table)
    return files, surveyed


def _first_schema(source: Format, files: Sequence[StoredFile], survey: Any) -> pa.Schema | None:
    """A join must know its columns before it starts, and other formats than tables tell them only by a batch."""
    for file in files:
        if (batch := look_into([file], lambda split: next(iter(source.read(split)), None), survey)[0]) is not None:
            return batch.schema
    return None


def _narrowed(
    relations: Sequence[Relation], plan: Plan, group: Group
) -> tuple[Sequence[Relation], list[pa.RecordBatch]]:
    """Leave out the columns that the plan does not need, and try it on an empty batch, which shows most mistakes."""
    with group.sharing_errors():
        narrowed = relations if plan.columns is None else [each.only(plan.columns) for each in relations]
        for scan in (scan for each in narrowed for scan in scans_in(each) if scan.found.is_table and group.rank == 0):
            scan.found.survey.warn_of_doubts()
        schema = relations[0].schema if plan.takes_empty_batch else None
        return narrowed, list(plan.mappers[0](empty_batch(schema))) if schema else []
