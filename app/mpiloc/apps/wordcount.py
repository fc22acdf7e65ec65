"""Counts the runs of bytes between ASCII white space."""

import pyarrow as pa

from mpiloc import COUNT, Job, split_words


def words(passages: pa.RecordBatch) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([split_words(passages.column(0))], ["key"])


WORDCOUNT = Job(map_batch=words, reduce=COUNT)
