"""digest.py URL KIND: digests of a job's output, which do not depend on how it is divided into parts."""

import hashlib
import io
import sys
import zlib
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

import mpiloc
from mpiloc.kernels.columns import fixed_width_array, fixed_width_bytes
from mpiloc.kernels.tera import tera_checksum
from mpiloc.storage import Location, find_files


def of_lines(lines: Iterable[bytes], copies: int = 1) -> str:
    """The number of lines and the sum of their CRC-32, whatever their order."""
    count = total = 0
    for line in lines:
        count = count + 1
        total = total + zlib.crc32(line)
    return f"{count * copies}:{total * copies}"


def without_pattern(fields: list[bytes]) -> bytes:
    """A hit's id, start, end and match, which is all that tools spell alike."""
    return b"\t".join([fields[0], *fields[-3:]])


def of_output(url: str, kind: str) -> str:
    """The kinds are bytes, lines, hits, seqkit, table, kmers, sorted-N and input.

    The last two are TeraSort's records at every N bytes, and lines of which the last may lack its line feed.
    """
    if kind == "bytes":
        return ":".join(hashlib.file_digest(part, "sha1").hexdigest() for part in _parts(url))
    if kind == "table":
        return _of_table(url)
    if kind == "kmers":
        return _of_kmers(url)
    if kind.startswith("sorted-"):
        return _of_sorted(url, int(kind.removeprefix("sorted-")))
    lines = (line for part in _parts(url) for line in part)
    if kind == "input":
        return of_lines(line.removesuffix(b"\n") + b"\n" for line in lines)
    if kind == "seqkit":
        next(lines)
    return of_lines(lines if kind == "lines" else (without_pattern(line.split(b"\t")) for line in lines))


def _of_table(url: str) -> str:
    """The rows of Parquet files, and nine digits of each column's sum, in which a row has a weight that its keys give.

    The keys are the columns that are named as in TPC-H.
    """
    from pyarrow.parquet import ParquetFile

    table = pa.concat_tables(ParquetFile(part).read() for part in _parts(url))
    keys = [name for name in table.column_names if name[1:2] == "_"]
    rows = zip(*(table[name].to_pylist() for name in keys), strict=True)
    weights = np.array([zlib.crc32(repr(row).encode()) for row in rows], np.float64)
    sums = (
        weights @ np.asarray(table[name].cast(pa.float64(), safe=False))
        for name in table.column_names
        if name not in keys
    )
    return ":".join([str(len(table)), *(f"{total:.8e}" for total in sums)])


def _of_kmers(url: str) -> str:
    """The rows of 21-mers, and the sum of their counts, each weighted by a hash. Line by line would be too slow."""
    from pyarrow import csv

    rows = total = 0
    reading = csv.ReadOptions(column_names=["kmer", "count"])
    parsing = csv.ParseOptions(delimiter="\t")
    converting = csv.ConvertOptions(column_types={"kmer": pa.binary(21), "count": pa.uint64()})
    for part in (part for part in _parts(url) if part.peek(1)):
        for batch in csv.open_csv(part, reading, parsing, converting):
            hashes = np.zeros(len(batch), np.uint64)
            for offset in (0, 8, 13):
                hashes += np.ndarray(len(batch), np.uint64, memoryview(fixed_width_bytes(batch["kmer"])), offset, (21,))
                hashes *= np.uint64(0x9E3779B97F4A7C15)
                hashes ^= hashes >> np.uint64(29)
            rows = rows + len(batch)
            total = total + int(hashes @ np.from_dlpack(batch["count"]))
    return f"{rows}:{total % 2**64}"


def _of_sorted(url: str, width: int) -> str:
    count = 0
    total = 0
    last = b""
    for part in _parts(url):
        while data := part.read(width * 50_000):
            records = np.frombuffer(data, np.uint8).reshape(-1, width)
            keys = records[:, :10].copy().view("S10").ravel()
            if keys[0] < last or (keys[1:] < keys[:-1]).any():
                return "out of order"
            bare = np.ascontiguousarray(records[:, :100]).data.cast("B")
            count = count + len(keys)
            last = keys[-1]
            total += tera_checksum(fixed_width_array(pa.binary(100), bare))[0]
    return f"{count}:{total}"


def _parts(url: str) -> Iterator[io.BufferedReader]:
    location = Location.parse(url)
    for entry in find_files(location):
        with mpiloc.open(location.origin + entry.path) as part:
            yield part


if __name__ == "__main__":
    print(of_output(*sys.argv[1:]))
