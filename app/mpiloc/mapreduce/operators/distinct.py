"""Exact distinct counts, by two aggregations.

The first has the group's columns and the counted ones as its key, so duplicates go before the shuffle, and a large
group is spread over all the ranks. The second counts what is left. With several counted columns a record goes in once
for each, with the others null; only its first copy carries the other aggregates' states.
"""

from collections.abc import Sequence

import pyarrow as pa

from mpiloc.mapreduce.batches import Batches
from mpiloc.mapreduce.operators.keys import ColumnKeys
from mpiloc.mapreduce.operators.measures import Measures, State, count_of_values
from mpiloc.mapreduce.schemas import plain_type


def with_distinct_counts(measures: Measures) -> list[State]:
    """Give the states of the second aggregation."""
    return [*measures.states, *(State("count", f"distinct {name}") for name in measures.distinct)]


class DistinctRows:
    def __init__(self, by: Sequence[str], measures: Measures, schema: pa.Schema) -> None:
        self._by, self._measures = by, measures
        self._keys = ColumnKeys([schema.field(name) for name in (*by, *measures.distinct)])

    def expand(self, records: pa.RecordBatch) -> Batches:
        """Give the partial rows of the first aggregation."""
        rows, counted = len(records), self._measures.distinct
        for name in counted:
            values = [
                records[each] if each == name else pa.nulls(rows, plain_type(records[each].type)) for each in counted
            ]
            partial = self._measures.partial(
                self._keys.encode([*map(records.column, self._by), *values], rows), records
            )
            if name != counted[0]:
                blanks = [pa.nulls(rows, state.type) for state in partial.columns[1:]]
                states = [
                    count_of_values(blank) if state.operation == "count" else blank
                    for state, blank in zip(self._measures.states, blanks, strict=True)
                ]
                partial = pa.RecordBatch.from_arrays([partial.column(0), *states], partial.schema.names)
            yield partial

    def regroup(self, complete: pa.RecordBatch, keys: ColumnKeys) -> pa.RecordBatch:
        """Turn the first aggregation's rows into partial rows of the second."""
        columns = self._keys.decode(complete.column(0))
        by, counted = columns[: len(self._by)], columns[len(self._by) :]
        return pa.RecordBatch.from_arrays(
            [keys.encode(by, len(complete)), *complete.columns[1:], *map(count_of_values, counted)],
            ["key", *map(str, with_distinct_counts(self._measures))],
        )
