"""Mends DuckDB's order of joins where it would move rows that a later join drops.

In one process, `(facts JOIN orders) JOIN customers` costs little more than `facts JOIN (orders JOIN customers)`. Here
all the orders would be sent, and not only those of the customers that a filter has left. Likewise, a small
and filtered table should thin the facts out before they meet a large one.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

from mpiloc.sql.relations import Filter, Join, Project, Relation, TableScan, columns_in
from mpiloc.sql.tables import Table


def with_lookup_first(node: Join, tables: Sequence[Table]) -> Join:
    """Give a join with the same rows."""
    earlier = node.left
    lookup = node.right
    if not (_is_inner(node) and _is_inner(earlier) and _is_filtered(lookup)):
        return node
    own_scans = _scans_in(lookup)
    right_scans = _scans_in(earlier.right)
    if not (own_scans and right_scans and _most_rows(own_scans, tables) < _most_rows(right_scans, tables)):
        return node
    if _reads_only(node, [*own_scans, *right_scans]):
        return replace(earlier, right=replace(node, left=earlier.right))
    if _reads_only(node, [*own_scans, *_scans_in(earlier.left)]):
        return replace(earlier, left=replace(node, left=earlier.left))
    return node


def _most_rows(scans: Sequence[TableScan], tables: Sequence[Table]) -> float:
    return max(tables[scan.table].rows for scan in scans)


def _reads_only(node: Join, scans: Sequence[TableScan]) -> bool:
    return columns_in(node.conditions) <= {column for scan in scans for column in scan.columns}


def _is_inner(node: Relation) -> TypeGuard[Join]:
    if not (isinstance(node, Join) and node.kind == "INNER" and node.keys):
        return False
    return not node.is_asof and not any(each.is_volatile for each in node.conditions)


def _is_filtered(node: Relation) -> bool:
    return isinstance(node, Filter) or any(map(_is_filtered, _inputs_of(node)))


def _scans_in(node: Relation) -> list[TableScan]:
    """Give those whose columns it has."""
    return [node] if isinstance(node, TableScan) else [scan for each in _inputs_of(node) for scan in _scans_in(each)]


def _inputs_of(node: Relation) -> list[Relation]:
    if isinstance(node, Filter | Project):
        return [node.input]
    return [node.left, node.right] if _is_inner(node) else []
