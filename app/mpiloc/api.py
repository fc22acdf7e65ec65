"""The names that `mpiloc` offers, but for `File`, whose import starts MPI."""

from mpiloc.errors import MpilocError, MpilocWarning
from mpiloc.formats.base import Format, SplitFile
from mpiloc.formats.text import Lines as lines
from mpiloc.formats.text import Passages as passages
from mpiloc.kernels.text import split_words
from mpiloc.mapreduce.aggregates import COUNT, MAX, MIN, SUM
from mpiloc.mapreduce.job import Job
from mpiloc.mapreduce.report import Report
from mpiloc.mapreduce.sinks import Tsv as tsv
from mpiloc.placement import Split
from mpiloc.storage import Block
from mpiloc.storage.arrow import filesystem
from mpiloc.storage.fileobject import open_file as open  # noqa: A004, F401 - left out of __all__, to spare the built-in

__all__ = [
    "COUNT",
    "MAX",
    "MIN",
    "SUM",
    "Block",
    "Format",
    "Job",
    "MpilocError",
    "MpilocWarning",
    "Report",
    "Split",
    "SplitFile",
    "filesystem",
    "lines",
    "passages",
    "split_words",
    "tsv",
]
