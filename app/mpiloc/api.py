"""The names that `mpiloc` offers, but for `File`, whose import starts MPI."""

from mpiloc.errors import MpilocError, MpilocWarning
from mpiloc.formats.base import Format
from mpiloc.formats.fasta import Fasta as fasta
from mpiloc.formats.fixed import FixedWidth as fixed_width
from mpiloc.formats.parquet.format import Parquet as parquet
from mpiloc.formats.split_file import SplitFile
from mpiloc.formats.text import Lines as lines
from mpiloc.formats.text import Passages as passages
from mpiloc.kernels.text import split_words
from mpiloc.mapreduce.current import count, input_position
from mpiloc.mapreduce.job import Job
from mpiloc.mapreduce.operators.aggregates import COUNT, MAX, MEAN, MIN, SUM
from mpiloc.mapreduce.report.figures import Report
from mpiloc.mapreduce.result import Result
from mpiloc.mapreduce.sinks.formats import JsonLines as jsonl
from mpiloc.mapreduce.sinks.formats import ParquetSink as to_parquet
from mpiloc.mapreduce.sinks.formats import RecordsSink as to_fixed_width
from mpiloc.mapreduce.sinks.formats import Tsv as tsv
from mpiloc.placement import Split
from mpiloc.storage import Block
from mpiloc.storage.arrow import filesystem
from mpiloc.storage.opening import open_file as open  # noqa: A004, F401 - left out of __all__, to spare the built-in

__all__ = [
    "COUNT",
    "MAX",
    "MEAN",
    "MIN",
    "SUM",
    "Block",
    "Format",
    "Job",
    "MpilocError",
    "MpilocWarning",
    "Report",
    "Result",
    "Split",
    "SplitFile",
    "count",
    "fasta",
    "filesystem",
    "fixed_width",
    "input_position",
    "jsonl",
    "lines",
    "parquet",
    "passages",
    "split_words",
    "to_fixed_width",
    "to_parquet",
    "tsv",
]
