"""Conditions on columns, as pyarrow and pandas take them: `[("year", ">=", 2020), ("region", "in", [...])]`."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import pyarrow as pa

from mpiloc.errors import MpilocError

Condition = tuple[str, str, Any]
Conditions = Sequence[Condition] | Sequence[Sequence[Condition]]
# The least and the greatest value of each column of which they are known. For one that is all null, both are None.
Ranges = Mapping[str, tuple[Any, Any]]

_COMPARISONS: dict[str, tuple[str, Callable[[Any, Any, Any], bool]]] = {
    "=": ("equal", lambda least, most, value: least <= value <= most),
    "!=": ("not_equal", lambda least, most, value: not least == most == value),
    "<": ("less", lambda least, _, value: least < value),
    "<=": ("less_equal", lambda least, _, value: least <= value),
    ">": ("greater", lambda _, most, value: most > value),
    ">=": ("greater_equal", lambda _, most, value: most >= value),
    "in": ("is_in", lambda least, most, values: any(least <= value <= most for value in values)),
    "not in": ("is_in", lambda least, most, values: not (least == most and least in values)),
}


class Filter:
    """All the conditions of a list must hold, and of a list of lists those of any one. As in SQL, a null meets none."""

    def __init__(self, conditions: Conditions) -> None:
        try:
            lists: Any = [conditions] if isinstance(conditions[0][0], str) else conditions
            self._any_of = [[_checked(*condition) for condition in each] for each in lists if each[0]]
        except (TypeError, IndexError, KeyError):
            raise MpilocError(f'filter= takes a list such as [("year", ">=", 2020)], not {conditions!r:.80}') from None

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for each in self._any_of for name, _, _ in each))

    def may_match(self, ranges: Ranges) -> bool:
        return any(all(_may_hold(condition, ranges) for condition in each) for each in self._any_of)

    def rows_of(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Raise MpilocError for a value that cannot be compared with its column."""
        from pyarrow import compute

        lists = (reduce(compute.and_kleene, (_holds(condition, batch) for condition in each)) for each in self._any_of)
        return batch.filter(reduce(compute.or_kleene, lists))


def _checked(name: str, comparison: str, value: Any) -> Condition:
    comparison = "=" if comparison == "==" else comparison
    if comparison not in _COMPARISONS:
        raise MpilocError(f"a filter compares with {', '.join(_COMPARISONS)}, not with {comparison!r}")
    takes_list = comparison.endswith("in")
    if takes_list and isinstance(value, str | bytes):
        raise MpilocError(f"the filter's {comparison!r} takes a list, not {value!r:.80}")
    value = list(value) if takes_list else value
    if any(each is None for each in (value if takes_list else [value])):
        raise MpilocError(f"the filter compares {name} with None, which no row would meet")
    return name, comparison, value


def _may_hold(condition: Condition, ranges: Ranges) -> bool:
    name, comparison, value = condition
    if name not in ranges:
        return True
    values = value if comparison.endswith("in") else [value]
    # Arrow compares a float as a float, where Python would compare it exactly.
    if any(isinstance(each, float) for each in values) and ranges[name][0] is not None:
        return True
    try:
        return ranges[name][0] is not None and _COMPARISONS[comparison][1](*ranges[name], value)
    except TypeError:
        # Arrow may yet be able to compare them.
        return True


def _holds(condition: Condition, batch: pa.RecordBatch) -> pa.Array:
    from pyarrow import compute

    name, comparison, value = condition
    column = batch[name].dictionary_decode() if pa.types.is_dictionary(batch[name].type) else batch[name]
    try:
        if column.type == pa.null():
            return pa.nulls(len(column), pa.bool_())
        if not comparison.endswith("in"):
            return getattr(compute, _COMPARISONS[comparison][0])(column, value)
        is_in = compute.is_in(column, pa.array(value) if value else pa.array([], column.type))
        return is_in if comparison == "in" else compute.and_(compute.invert(is_in), column.is_valid())
    except (pa.ArrowException, TypeError, OverflowError):
        raise MpilocError(f"the filter cannot compare {name}, which is {column.type}, with {value!r:.80}") from None
