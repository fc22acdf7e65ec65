"""What the commands of a streaming job are given: Hadoop's variables, and lines by their keys."""

from dataclasses import dataclass

import pyarrow as pa

from mpiloc import SplitFile
from mpiloc.kernels.columns import single_row
from mpiloc.kernels.text import first_fields, join_lines, split_lines
from mpiloc.runtime import attempts

# Hadoop sets both names of each. Most scripts use the ones of its first version.
_OTHER_NAMES = {
    "mapreduce_map_input_file": "map_input_file",
    "mapreduce_map_input_start": "map_input_start",
    "mapreduce_map_input_length": "map_input_length",
    "mapreduce_job_id": "mapred_job_id",
    "mapreduce_job_maps": "mapred_map_tasks",
    "mapreduce_job_reduces": "mapred_reduce_tasks",
    "mapreduce_output_fileoutputformat_outputdir": "mapred_output_dir",
    "mapreduce_task_partition": "mapred_task_partition",
    "mapreduce_task_ismap": "mapred_task_is_map",
    "mapreduce_task_id": "mapred_tip_id",
    "mapreduce_task_attempt_id": "mapred_task_id",
}


@dataclass(frozen=True)
class JobVariables:
    job_id: str
    output: str
    reducers: int

    def of_mapper(self, split: SplitFile, number: int, mappers: int) -> dict[str, str]:
        own = {
            "mapreduce_map_input_file": split.name,
            "mapreduce_map_input_start": split.start,
            "mapreduce_map_input_length": split.end - split.start,
            "mapreduce_job_maps": mappers,
        }
        return _under_both_names(self._of_task("m", number) | own)

    def of_reducer(self, number: int) -> dict[str, str]:
        return _under_both_names(self._of_task("r", number))

    def _of_task(self, kind: str, number: int) -> dict[str, object]:
        task = f"{self.job_id}_{kind}_{number:06}"
        return {
            "mapreduce_job_id": f"job_{self.job_id}",
            "mapreduce_job_reduces": self.reducers,
            "mapreduce_output_fileoutputformat_outputdir": self.output,
            "mapreduce_task_partition": number,
            "mapreduce_task_ismap": "true" if kind == "m" else "false",
            "mapreduce_task_id": f"task_{task}",
            "mapreduce_task_attempt_id": f"attempt_{task}_{len(attempts.earlier())}",
        }

    def __getstate__(self) -> None:
        """Each run has its own id, and may have other ranks, yet takes up the same checkpoint."""


def _under_both_names(variables: dict[str, object]) -> dict[str, str]:
    return {each: str(value) for name, value in variables.items() for each in (name, _OTHER_NAMES[name])}


def as_row(lines: memoryview) -> pa.RecordBatch:
    """Without the last line feed, which the sink adds."""
    return pa.RecordBatch.from_arrays([single_row(lines[:-1] if lines[-1] == ord("\n") else lines)], ["lines"])


def keyed_lines(rows: pa.RecordBatch) -> pa.RecordBatch:
    lines = split_lines(join_lines(rows["lines"]), b"\n")
    return pa.RecordBatch.from_arrays([first_fields(lines), lines], ["key", "line"])
