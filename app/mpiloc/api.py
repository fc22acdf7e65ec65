"""The names that `mpiloc` offers, but for `File`, whose import starts MPI.

The package reads these imports as a table, and runs only those of the names that a program uses.
"""

from mpiloc.engine.current import count, input_position
from mpiloc.engine.report.figures import Report
from mpiloc.engine.result import Result
from mpiloc.engine.sinks.tables import CsvSink as to_csv
from mpiloc.engine.sinks.tables import ParquetSink as to_parquet
from mpiloc.engine.sinks.text import JsonLines as jsonl
from mpiloc.engine.sinks.text import RecordsSink as to_fixed_width
from mpiloc.engine.sinks.text import Text as to_text
from mpiloc.engine.sinks.text import Tsv as tsv
from mpiloc.errors import MpilocError, MpilocWarning
from mpiloc.formats.base import Format
from mpiloc.formats.fasta import Fasta as fasta
from mpiloc.formats.fastq import Fastq as fastq
from mpiloc.formats.fixed import FixedWidth as fixed_width
from mpiloc.formats.npy import Npy as npy
from mpiloc.formats.sequences import Sequences as sequences
from mpiloc.formats.split_file import SplitFile
from mpiloc.formats.tables.csv.format import Csv as csv  # noqa: F401
from mpiloc.formats.tables.json_lines import JsonLines as json_lines
from mpiloc.formats.tables.lakes.delta import Delta as delta
from mpiloc.formats.tables.lakes.iceberg import Iceberg as iceberg
from mpiloc.formats.tables.orc import Orc as orc
from mpiloc.formats.tables.parquet import Parquet as parquet
from mpiloc.formats.tables.whole_files import WholeFiles as files
from mpiloc.formats.text import Lines as lines
from mpiloc.formats.text import Passages as passages
from mpiloc.kernels.text import split_words
from mpiloc.loader.scanning import scan
from mpiloc.loader.share import Share
from mpiloc.mapreduce.accumulators import COUNT, COUNT_DISTINCT, MAX, MEAN, MIN, SUM
from mpiloc.mapreduce.job import Job
from mpiloc.placement import Split
from mpiloc.sql.sources import Query, sql
from mpiloc.sql.sources import join as join
from mpiloc.storage import Block
from mpiloc.storage.arrow import filesystem
from mpiloc.storage.opening import open_file as open  # noqa: A004, F401

# Without `csv`, `join` and `open`, which would hide Python's own from a program that imports `*`.
__all__ = [
    "COUNT",
    "COUNT_DISTINCT",
    "MAX",
    "MEAN",
    "MIN",
    "SUM",
    "Block",
    "Format",
    "Job",
    "MpilocError",
    "MpilocWarning",
    "Query",
    "Report",
    "Result",
    "Share",
    "Split",
    "SplitFile",
    "count",
    "delta",
    "fasta",
    "fastq",
    "files",
    "filesystem",
    "fixed_width",
    "iceberg",
    "input_position",
    "json_lines",
    "jsonl",
    "lines",
    "npy",
    "orc",
    "parquet",
    "passages",
    "scan",
    "sequences",
    "split_words",
    "sql",
    "to_csv",
    "to_fixed_width",
    "to_parquet",
    "to_text",
    "tsv",
]
