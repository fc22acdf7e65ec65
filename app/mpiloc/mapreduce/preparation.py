"""All that comes before the map: find the input, claim the output, look for a checkpoint, and share out the rest."""

from importlib import import_module
from typing import Any, NamedTuple

from mpiloc.comm.group import Group
from mpiloc.formats.base import PathLike
from mpiloc.mapreduce.checkpoint.directory import CheckpointDirectory, Restored
from mpiloc.mapreduce.checkpoint.identity import digest_of_input, digest_of_job
from mpiloc.mapreduce.options import Options
from mpiloc.mapreduce.plan import Plan, Request
from mpiloc.mapreduce.scheduling.tasks import Share, locate_inputs, plan_job, survey_inputs
from mpiloc.mapreduce.sinks.folders import JobFolders
from mpiloc.storage import Location, StoredFile
from mpiloc.storage.places import Inputs


class Prepared(NamedTuple):
    hosts: list[str]
    share: Share
    folders: JobFolders
    checkpoint: CheckpointDirectory | None
    restored: Restored
    surveys: dict[int, Any]


def prepare(job: Request, plan: Plan, output: PathLike | None, options: Options, group: Group) -> Prepared:
    """Collective. An error is raised on all the ranks, and leaves nothing staged."""
    hosts, formats = group.allgather(group.host), plan.formats
    paths = [path for source in formats.values() for path in source.paths]
    inputs, surveys, read = list[tuple[int, StoredFile]](), dict[int, Any](), list[Location]()
    with group.together():
        if group.rank == 0:
            inputs = locate_inputs(formats, hosts)
            # A glob or a link may lead into the output, where the paths as typed do not.
            read += map(Location.parse, [*paths, *(file.url for _, file in inputs), *options.also_read])
            inputs, surveys = survey_inputs(formats, inputs)
        elif any(str(path).startswith("hdfs:") for path in paths):
            # While rank 0 waits for the NameNode. In the map, the delay would make a rank look slow.
            import_module("mpiloc.storage.hdfs.filesystem")
    folders = JobFolders.create(group, output, Inputs(read), options)
    try:
        checkpoint, restored, shares = None, Restored(), list[Share]()
        if (parent := options.checkpoint) and formats:
            checkpoint = group.from_root(
                lambda: CheckpointDirectory.open(
                    parent,
                    output,
                    paths,
                    digest_of_input(inputs),
                    digest_of_job((job, formats, surveys), options.also_read),
                )
            )
            restored = Restored.find(checkpoint, group, hosts)
        with group.together():
            if group.rank == 0:
                shares = plan_job(formats, inputs, hosts, options, restored.finished, samples=plan.samples_input)
        share, surveys = group.scatter([(share, surveys) for share in shares])
    except BaseException:
        if group.rank == 0:
            folders.discard()
        raise
    return Prepared(hosts, share, folders, checkpoint, restored, surveys)
