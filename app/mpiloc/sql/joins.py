"""Brings the sides of a join together: by a broadcast, by a shuffle, or not at all where they lie so already.

DuckDB builds its hash table of the right side, and streams the left one past it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from mpiloc.sizes import MIB
from mpiloc.sql.fragments import Cutter, Fragment, combined, set_operation
from mpiloc.sql.reads import select_list
from mpiloc.sql.relations import Expression, Join, JoinKey
from mpiloc.sql.translation import MARKER
from mpiloc.sql.wire import has_fixed_width

# A side of this size is broadcast even where a shuffle would move less, since that takes fewer steps.
SMALL_BYTES = 1 * MIB
# What a hash table takes for each row, beside its values.
HASH_TABLE_BYTES_A_ROW = 48
# An estimate is believed where it is so many times above or below what would change the choice.
SAFE_MARGIN = 2
# An outer join that keeps the rows of its broadcast side must store its result, and so counts for so many broadcasts.
TRACKING_COST = 8
# Hot keys are looked for in one of so many rows.
SAMPLED_ROWS = 100

_FLIPPED = {"INNER": "INNER", "FULL": "FULL", "LEFT": "RIGHT", "SEMI": "RIGHT_SEMI", "ANTI": "RIGHT_ANTI"}
_FLIPPED |= {other: one for one, other in _FLIPPED.items()}
# In these, each left row has its own result, so the left side may be divided in any way.
_BY_LEFT_ROW = ("INNER", "LEFT", "SEMI", "ANTI", "MARK", "SINGLE")
_KEEPING_LEFT = ("LEFT", "FULL", "ANTI", "MARK", "SINGLE")
_KEEPING_RIGHT = ("RIGHT", "FULL", "RIGHT_ANTI")
_ONLY_LEFT = ("SEMI", "ANTI", "MARK")
_ONLY_RIGHT = ("RIGHT_SEMI", "RIGHT_ANTI")


@dataclass(frozen=True)
class Sides:
    node: Join
    kind: str
    keys: Sequence[JoinKey]
    left: Fragment
    right: Fragment

    @property
    def can_flip(self) -> bool:
        return self.kind in _FLIPPED and not self.node.is_asof

    def flipped(self) -> Self:
        keys = [key.flipped() for key in self.keys]
        return replace(self, kind=_FLIPPED[self.kind], keys=keys, left=self.right, right=self.left)

    def joined(self) -> Fragment:
        """On each rank by itself."""
        if self.kind in _ONLY_RIGHT and not self.keys:
            # DuckDB has these kinds only as hash joins.
            return self.flipped().joined()
        node = self.node
        kind = self.kind
        left = self.left
        right = self.right
        columns = (
            right.columns
            if kind in _ONLY_RIGHT
            else left.columns
            if kind in _ONLY_LEFT
            else left.columns + right.columns
        )
        items = [*columns, *([f"{MARKER} AS {node.marker}"] if node.marker else [])]
        condition = " AND ".join(f"({each.sql})" for each in node.conditions) or "TRUE"
        operator = f"ASOF {kind} JOIN" if node.is_asof else f"JOIN BY (TYPE {kind})"
        pairing = f"{operator} ({right.sql}) ON {condition}"
        if kind == "POSITIONAL":
            pairing = f"POSITIONAL JOIN ({right.sql})"
        described = " and ".join(each.sql for each in node.conditions)
        joined = combined(
            [left, right],
            f"{'asof ' * node.is_asof}{kind.lower().replace('_', ' ')} join{' on ' * bool(described)}{described}",
            sql=f"SELECT {select_list(items)} FROM ({left.sql}) {pairing}",
            columns=(*columns, *filter(None, [node.marker])),
            hashed_by=self._hashed_by(),
            **self.estimates(),
        )
        is_chancy = node.is_asof or kind == "POSITIONAL" or any(each.is_volatile for each in node.conditions)
        return joined._replace(is_repeatable=joined.is_repeatable and not is_chancy)

    def _hashed_by(self) -> tuple[frozenset[str], ...]:
        """A side that an outer join fills with nulls no longer lies by its keys."""
        if self.kind == "INNER":
            return tuple(each | {key.right for key in self.keys if key.left in each} for each in self.left.hashed_by)
        if self.kind in _BY_LEFT_ROW:
            return self.left.hashed_by
        return self.right.hashed_by if self.kind.startswith("RIGHT") else ()

    def estimates(self) -> dict[str, Any]:
        """As if each row of the larger table had one match in the other."""
        left = self.left
        right = self.right
        if self.kind in (*_ONLY_LEFT, "SINGLE", *_ONLY_RIGHT):
            own, other = (right, left) if self.kind in _ONLY_RIGHT else (left, right)
            share = other.selectivity if self.kind.endswith("SEMI") else 1
            return {"rows": own.rows * share, "unfiltered_rows": own.unfiltered_rows, "most_rows": own.most_rows}
        unfiltered = max(left.unfiltered_rows, right.unfiltered_rows)
        matches = unfiltered * left.selectivity * right.selectivity if self.keys else left.rows * right.rows
        rows = max(matches, left.rows * (self.kind in _KEEPING_LEFT), right.rows * (self.kind in _KEEPING_RIGHT))
        is_bounded = math.isfinite(left.most_rows + right.most_rows)
        most_rows = (left.most_rows + 1) * (right.most_rows + 1) if is_bounded else math.inf
        return {"rows": rows, "unfiltered_rows": max(unfiltered, rows), "most_rows": most_rows}


class JoinPlanner:
    """`method` is the option `join`."""

    def __init__(self, cutter: Cutter, method: str) -> None:
        self._cutter = cutter
        self._method = method
        # A stage may have several hash tables at a time.
        self._table_limit = cutter.budget.database / 4

    def join(self, node: Join, left: Fragment, right: Fragment) -> Fragment:
        sides = Sides(node, node.kind, self._usable_keys(node), left, right)
        if node.kind == "POSITIONAL":
            return self._on_one_rank(sides, "a positional join pairs the rows of whole tables")
        if left.recursions or right.recursions or (left.is_on_one_rank and right.is_on_one_rank):
            return self._on_one_rank(sides, "it recurses")
        if sides.can_flip and (SAFE_MARGIN * self._table_bytes(left) < self._table_bytes(right) or left.most_rows <= 1):
            sides = sides.flipped()
        if self._lie_together(sides):
            return self._by_keys(sides)
        sides = self._measured(sides)
        is_left_smaller = self._table_bytes(sides.left) < self._table_bytes(sides.right)
        if sides.can_flip and is_left_smaller and not self._should_broadcast(sides):
            sides = self._measured(sides.flipped())
        if sides.keys and not self._should_broadcast(sides):
            return self._by_keys(self._shuffled(sides))
        if sides.kind in _BY_LEFT_ROW:
            return self._broadcast(sides)
        if node.is_asof:
            return self._on_one_rank(sides, "an ASOF join that keeps its right rows has no equality to divide them by")
        return self._broadcast_and_track(sides)

    def _usable_keys(self, node: Join) -> Sequence[JoinKey]:
        """Where IN finds no match, its result depends on the nulls in all the rows that its other conditions admit."""
        if node.kind != "MARK":
            return node.keys
        if len(node.conditions) == len(node.keys) == 1:
            kind = self._cutter.types[node.keys[0].left]
            if has_fixed_width(kind) or kind in ("VARCHAR", "BLOB"):
                return node.keys
        return [key for key in node.keys if key.matches_nulls]

    def _on_one_rank(self, sides: Sides, reason: str) -> Fragment:
        left, right = (self._cutter.gathered(side, reason).sorted().unordered() for side in (sides.left, sides.right))
        return replace(sides, left=left, right=right).joined()

    def _table_bytes(self, fragment: Fragment, rows: float | None = None) -> float:
        row_bytes = self._cutter.row_bytes(fragment) + HASH_TABLE_BYTES_A_ROW
        return row_bytes * (fragment.rows if rows is None else rows)

    def _is_worth_broadcasting(self, sides: Sides, rows: float) -> bool:
        """If the right side has so many rows."""
        size = rows * self._cutter.row_bytes(sides.right)
        # A side that lies by the keys stays in a shuffle.
        staying = self._keys_by_which_lies(sides.left, sides.keys)
        shuffled = size if staying else size + self._cutter.size_of(sides.left)
        copies = self._cutter.ranks * (TRACKING_COST if sides.kind in ("RIGHT", "FULL") else 1)
        is_cheaper = size <= SMALL_BYTES or size * copies <= shuffled
        return is_cheaper and self._table_bytes(sides.right, rows) <= self._table_limit

    def _measured(self, sides: Sides) -> Sides:
        """Run the right side, unless its size could not change the choice."""
        right = sides.right
        is_surely_small = self._is_worth_broadcasting(sides, right.most_rows)
        least_rows = right.rows if right.is_counted else right.rows / SAFE_MARGIN
        is_surely_large = right.selectivity == 1 and not self._is_worth_broadcasting(sides, least_rows)
        if self._method != "auto" or is_surely_small or is_surely_large:
            return sides
        with self._cutter.for_join():
            return replace(sides, right=self._cutter.kept(right))

    def _should_broadcast(self, sides: Sides) -> bool:
        if self._method == "shuffle" or (sides.node.is_asof and sides.kind not in _BY_LEFT_ROW):
            return False
        return self._method == "broadcast" or self._is_worth_broadcasting(sides, sides.right.rows)

    def _broadcast(self, sides: Sides) -> Fragment:
        with self._cutter.for_join():
            right = self._cutter.broadcast(sides.right)
        return replace(sides, left=self._cutter.spread(sides.left), right=right).joined()

    def _broadcast_and_track(self, sides: Sides) -> Fragment:
        """For a join that gives the right rows by whether any rank has matched them. They are numbered for that."""
        cutter = self._cutter
        kind = sides.kind
        number = cutter.new_column("number", "BIGINT")
        found = cutter.new_column("found", "BIGINT")
        numbering = {number: f"row_number() OVER () * {cutter.ranks} + getvariable('rank')"}
        with cutter.for_join():
            numbered = cutter.kept(sides.right).then("number the rows", numbering, is_repeatable=False)
            numbered = cutter.hashed(numbered, [number])
        own_kind = {"RIGHT": "INNER", "FULL": "LEFT"}.get(kind, "RIGHT_SEMI")
        pairs = self._broadcast(replace(sides, kind=own_kind, right=numbered))._replace(hashed_by=())
        if kind not in _ONLY_RIGHT:
            pairs = cutter.kept(pairs)
        matched = cutter.hashed(pairs.select("list the matched rows", {found: number}, prefix="DISTINCT"), [found])
        key = JoinKey(number, found, matches_nulls=False)
        by_number = replace(sides.node, conditions=[Expression(str(key))])
        chosen = Sides(by_number, "SEMI" if kind == "RIGHT_SEMI" else "ANTI", [key], numbered, matched).joined()
        if kind in _ONLY_RIGHT:
            return chosen._replace(**sides.estimates())
        nulls = {name: f"CAST(NULL AS {cutter.types[name]})" for name in sides.left.columns}
        return set_operation("UNION ALL", [pairs, chosen.then("", nulls)], pairs.columns)._replace(**sides.estimates())

    def _by_keys(self, sides: Sides) -> Fragment:
        """For sides that lie by their keys."""
        return self._marked(sides) if sides.kind == "MARK" else self._built_within_budget(sides)

    @staticmethod
    def _keys_by_which_lies(left: Fragment, keys: Sequence[JoinKey]) -> list[JoinKey]:
        found = [next((key for key in keys if key.left in each), None) for each in left.hashed_by]
        return list(filter(None, found)) if all(found) else []

    @staticmethod
    def _lies_by(right: Fragment, keys: Sequence[JoinKey]) -> bool:
        pairs = zip(keys, right.hashed_by, strict=False)
        return len(keys) == len(right.hashed_by) > 0 and all(key.right in each for key, each in pairs)

    def _lie_together(self, sides: Sides) -> bool:
        return self._lies_by(sides.right, self._keys_by_which_lies(sides.left, sides.keys))

    def _shuffled(self, sides: Sides) -> Sides:
        """A side that lies by some of the keys stays, and the other is shuffled by those."""
        cutter = self._cutter
        left = sides.left
        right = sides.right
        swapped = [key.flipped() for key in sides.keys]
        of_left = self._keys_by_which_lies(left, sides.keys)
        of_right = self._keys_by_which_lies(right, swapped)
        if of_right and not (of_left and cutter.size_of(left) > cutter.size_of(right)):
            return replace(sides, left=cutter.hashed(left, [key.right for key in of_right]))
        if sides.kind == "MARK":
            # It cannot be flipped, so a key must not be hot in its hash table.
            right = right.select("distinct", {name: name for name in right.columns}, prefix="DISTINCT")
        keys = of_left or sides.keys
        with cutter.for_join():
            right = cutter.hashed(right, [key.right for key in keys])
        return replace(sides, left=left if of_left else cutter.hashed(left, [key.left for key in keys]), right=right)

    def _marked(self, sides: Sides) -> Fragment:
        """An IN that finds no match is null if any rank has a null to offer, or if it looks for one among any rows."""
        cutter = self._cutter
        key = sides.keys[0]
        marker = sides.node.marker
        if key.matches_nulls:
            return sides.joined()
        assert marker
        right = cutter.kept(sides.right)
        has_rows = cutter.new_column("has_rows", "BOOLEAN")
        has_null = cutter.new_column("has_null", "BOOLEAN")
        flags = {has_rows: "count(*) > 0", has_null: f"count(*) > count({key.right})"}
        own = right.select("look for nulls", flags, hashed_by=(), rows=cutter.ranks, most_rows=cutter.ranks)
        everyones = cutter.broadcast(own).select("", {name: f"bool_or({name})" for name in flags})
        joined = replace(sides, right=right).joined()
        both = joined._replace(
            sql=f"SELECT * FROM ({joined.sql}), ({everyones.sql})", reads=joined.reads + everyones.reads
        )
        is_unknown = f"{has_rows} AND ({key.left} IS NULL OR {has_null})"
        return both.then("", {marker: f"CASE WHEN {marker} THEN TRUE WHEN {is_unknown} THEN NULL ELSE FALSE END"})

    def _built_within_budget(self, sides: Sides) -> Fragment:
        """DuckDB spills a hash table, but not the rows of one key. For such keys, it is built of the other side."""
        cutter = self._cutter
        if not sides.can_flip:
            return sides.joined()
        if sides.left.sizes and sides.right.sizes and sum(sides.left.sizes) < sum(sides.right.sizes):
            sides = sides.flipped()
        right = sides.right
        share = max(right.sizes) / max(1, sum(right.sizes)) if right.sizes else 1 / cutter.ranks
        if self._table_bytes(right, right.rows * share) <= self._table_limit:
            return sides.joined()
        sides = replace(sides, right=cutter.kept(right))
        hot = self._hot_keys(sides)
        if not hot.rows:
            return sides.joined()
        sides = replace(sides, left=cutter.kept(sides.left))
        cold = _with_keys(sides, hot, "ANTI").joined()
        flipped = _with_keys(sides, hot, "SEMI").flipped().joined()
        both = set_operation("UNION ALL", [cold, flipped], cold.columns)
        return cold._replace(sql=both.sql, notes=(*cold.notes, "has hot keys, whose hash table is of the other side"))

    def _hot_keys(self, sides: Sides) -> Fragment:
        """Give their hashes, on their own ranks. None is expected until they have been looked for."""
        right = sides.right
        keys = sides.keys
        # DuckDB drops the rows that can match nothing, unless the join keeps them.
        not_null = [
            f"{key.right} IS NOT NULL" for key in keys if not (key.matches_nulls or sides.kind in _KEEPING_RIGHT)
        ]
        most_rows = self._table_limit / self._table_bytes(right, 1) / SAMPLED_ROWS
        condition = " AND ".join([f"random() * {SAMPLED_ROWS} < 1", *not_null])
        hashes = {self._cutter.new_column("hot", "UBIGINT"): f"hash({', '.join(key.right for key in keys)})"}
        clause = f"WHERE {condition} GROUP BY ALL HAVING count(*) > {most_rows}"
        return self._cutter.kept(right.select("look for hot keys", hashes, clause, hashed_by=(), rows=0))


def _with_keys(sides: Sides, hot: Fragment, kind: str) -> Sides:
    """Keep the rows whose keys are hot, by a SEMI join, or the others by an ANTI join."""

    def chosen(side: Fragment, keys: Sequence[str]) -> Fragment:
        clause = f"{kind} JOIN ({hot.sql}) ON hash({', '.join(keys)}) = {hot.columns[0]}"
        return side.then("", clause=clause, reads=side.reads + hot.reads)

    left = chosen(sides.left, [key.left for key in sides.keys])
    return replace(sides, left=left, right=chosen(sides.right, [key.right for key in sides.keys]))
