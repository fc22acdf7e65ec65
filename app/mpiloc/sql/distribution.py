"""Decides where each relation of a query runs, and which exchanges lie between them.

Every rank does so by itself, again after each stage, and all come to the same plan. So nothing here may depend on the
order of a set.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from enum import IntEnum
from itertools import accumulate

import pyarrow as pa

from mpiloc.engine.plan import Scan, Stage
from mpiloc.sql import relations as r
from mpiloc.sql.fragments import Cutter, Fragment, combined, set_operation
from mpiloc.sql.joins import JoinPlanner
from mpiloc.sql.reads import TableRead
from mpiloc.sql.relations import Expression, SortKey, columns_in
from mpiloc.sql.reordering import with_lookup_first
from mpiloc.sql.tables import Table

# So many rows are sorted or cut on one rank sooner than on all.
FEW_ROWS = 100_000
# The greatest LIMIT that DuckDB takes.
MOST_ROWS = 2**63 - 1
# Guesses for the share of its rows that an equality, a range or another condition keeps, and that grouping does.
EQUAL_SHARE = 0.1
OTHER_SHARE = 0.5
GROUPS_SHARE = 0.25

Needed = AbstractSet[str]


class Order(IntEnum):
    """Which order of its rows a relation is asked to keep."""

    NONE = 0
    OF_ORDER_BY = 1
    # Without an ORDER BY, that of the tables' files.
    OF_FILES = 2


class Distributor:
    def __init__(self, cutter: Cutter, tables: Sequence[Table], join_method: str) -> None:
        self._cutter = cutter
        self._tables = tables
        self._joins = JoinPlanner(cutter, join_method)
        # By the ids of the common table expressions.
        self._common: dict[int, Fragment] = {}
        self.table_reads: list[TableRead] = []

    def last_stage(self, selection: r.Selection, schema: pa.Schema) -> Stage:
        """Add the query's other stages to the plan, and give the one that makes its rows."""
        needed = set(selection.columns)
        rows = self._plan(selection.relation, needed, Order.OF_ORDER_BY)
        if rows.order and not (rows.is_on_one_rank or rows.is_ranged):
            rows = self._cutter.gathered(rows) if rows.most_rows <= FEW_ROWS else self._cutter.ranged(rows, needed)
        return self._cutter.last_stage(rows.sorted(), selection.columns, schema)

    def _plan(self, node: r.Relation, needed: Needed, order: Order = Order.NONE) -> Fragment:
        """`needed` may name columns of other relations too."""
        fragment = self._fragment_of(node, needed, order)
        return (fragment if order else fragment.unordered()).only(needed)

    def _fragment_of(self, node: r.Relation, needed: Needed, order: Order) -> Fragment:
        match node:
            case r.TableScan():
                return self._scan(node, needed, has_positions=order == Order.OF_FILES)
            case r.Constant(select, columns, rows):
                fragment = Fragment(sql=select.sql, columns=tuple(columns), rows=rows, unfiltered_rows=rows)
                return fragment._replace(
                    steps=("make rows",), is_on_one_rank=True, is_repeatable=not select.is_volatile
                )
            case r.Filter():
                return self._filter(node, needed, order)
            case r.Project():
                return self._project(node, needed, order)
            case r.Lateral():
                return self._lateral(node, needed)
            case r.Sample():
                return self._sample(node, needed)
            case r.Window():
                return self._window(node, needed, order)
            case r.Aggregate():
                return self._aggregate(node)
            case r.Distinct():
                return self._distinct(node, needed)
            case r.Sort(source, keys):
                return self._plan(source, needed | {key.column for key in keys})._replace(order=tuple(keys))
            case r.Limit():
                return self._limit(node, needed)
            case r.Join():
                return self._join(with_lookup_first(node, self._tables), needed, order)
            case r.SetOperation():
                return self._set_operation(node, order)
            case r.Recursion():
                return self._recursion(node)
            case r.Reference():
                return self._reference(node)
            case r.Uncut():
                return self._uncut(node)
        raise TypeError(node)

    def _scan(self, node: r.TableScan, needed: Needed, *, has_positions: bool) -> Fragment:
        cutter = self._cutter
        table = self._tables[node.table]
        columns = [name for name in node.columns if name in needed]
        fields = pa.schema(table.sql_schema.field(node.columns[name]) for name in columns)
        positions = [cutter.new_column(hint, "BIGINT") for hint in ("file", "split", "row") if has_positions]
        types = {name: cutter.types[name] for name in (*columns, *positions)}
        source = table.input_for(node, fields.names)
        identity = repr([node.table, fields.names, node.files]) if isinstance(source, Scan) else None
        read = TableRead(f"table_{len(self.table_reads)}", source, table, fields, types, has_positions, identity)
        self.table_reads.append(read)
        rows = table.rows * node.size / max(1, table.size)
        return Fragment(
            sql=f"SELECT * FROM {read.name}",
            columns=tuple(types),
            reads=(read,),
            order=tuple(map(SortKey, positions)),
            is_sorted=has_positions,
            rows=rows,
            unfiltered_rows=table.rows,
            most_rows=math.ceil(rows) if table.is_counted else node.size,
        )

    def _filter(self, node: r.Filter, needed: Needed, order: Order) -> Fragment:
        rows = self._plan(node.input, needed | columns_in(node.conditions), order)
        texts = [each.sql for each in node.conditions]
        clause = "WHERE " + " AND ".join(f"({text})" for text in texts)
        filtered = rows.then(
            f"filter {_shown(texts, ' and ')}", clause=clause, rows=rows.rows * _kept_share(node.conditions)
        )
        return _after(node.conditions, filtered)

    def _project(self, node: r.Project, needed: Needed, order: Order) -> Fragment:
        rows = self._plan(node.input, needed | columns_in(node.added.values()), order)
        added = {name: each.sql for name, each in node.added.items()}
        step = f"compute {_assignments(added)}"
        if not node.unnested:
            return _after(node.added.values(), rows.then(step, added))
        keys = rows.order
        if keys:
            # The rows of one list keep their order too.
            place = self._cutter.new_column("place", "BIGINT")
            added[place] = f"unnest(range(greatest({', '.join(f'len({each})' for each in node.unnested)})))"
            keys += (SortKey(place),)
        return _after(node.added.values(), rows.then(step, added, order=keys, most_rows=math.inf))

    def _lateral(self, node: r.Lateral, needed: Needed) -> Fragment:
        rows = self._plan(node.input, needed | node.select.columns)
        added = {name: name for name in node.columns}
        paired = rows.then(
            "pair each row with a table function's", added, f", LATERAL ({node.select.sql})", most_rows=math.inf
        )
        return _after([node.select], paired)

    def _sample(self, node: r.Sample, needed: Needed) -> Fragment:
        if node.is_rowwise:
            rows = self._plan(node.input, needed)
        else:
            ordered = self._plan(node.input, needed, Order.OF_FILES)
            rows = self._cutter.gathered(ordered, "its sample has a fixed size or a seed").sorted().unordered()
        return rows.then(node.clause.lower(), clause=node.clause, is_repeatable=False)

    def _window(self, node: r.Window, needed: Needed, order: Order) -> Fragment:
        wanted = Order.NONE if not node.follows_input else Order.OF_ORDER_BY if node.partition else Order.OF_FILES
        rows = self._plan(node.input, needed | columns_in(node.added.values()), wanted)
        rows = self._cutter.together(rows, node.partition, "a window has no PARTITION BY").sorted()
        added = {name: each.sql for name, each in node.added.items()}
        windowed = rows.then(f"window {_assignments(added)}", added, is_sorted=False, is_repeatable=False)
        return windowed.unordered() if node.partition else windowed

    def _aggregate(self, node: r.Aggregate) -> Fragment:
        cutter = self._cutter
        calls = node.calls
        wanted = max(
            (Order.OF_FILES if each.lists_rows else Order(each.picks_row) for each in calls), default=Order.NONE
        )
        rows = self._plan(node.input, {*node.keys, *columns_in(each.expression for each in calls)}, wanted)
        in_all_sets = [key for key in node.keys if all(key in each for each in node.sets)]
        halves = [each.halves for each in calls if each.halves]
        # Sets that stand twice must give their rows twice.
        can_merge = len(halves) == len(calls) and len(set(map(frozenset, node.sets))) == len(node.sets)
        if rows.has_together(in_all_sets) or rows.order or not can_merge:
            reason = "an aggregate needs all its values at once, or in their order, and has no key to divide them by"
            whole = cutter.together(rows, in_all_sets, reason).sorted()
            values = {each.column: each.expression.sql for each in calls}
            grouped = _grouped(whole, "aggregate", node.keys, node.sets, values | dict(node.groupings))
        else:
            states = {each.state: each.partial for each in halves}
            partial = _grouped(rows, "partial aggregate", node.keys, node.sets, states | dict(node.groupings))
            partial = partial._replace(most_rows=math.inf)
            moved = cutter.hashed(partial, node.keys) if node.keys else cutter.gathered(partial)
            keys = [*node.keys, *node.groupings]
            finals = {call.column: each.final for call, each in zip(calls, halves, strict=True)}
            grouped = _grouped(moved, "final aggregate", keys, [keys], finals, share=1)
        is_exact = all(each.is_exact and not each.expression.is_volatile for each in calls)
        return grouped._replace(is_repeatable=grouped.is_repeatable and is_exact)

    def _distinct(self, node: r.Distinct, needed: Needed) -> Fragment:
        columns = needed | {*node.keys, *(key.column for key in node.order)}
        rows = self._plan(node.input, columns, Order.NONE if node.order else Order.OF_ORDER_BY)
        picks_rows = not set(rows.columns) <= set(node.keys)
        order = (node.order or rows.order) if picks_rows else ()

        def first_rows(fragment: Fragment, step: str) -> Fragment:
            keys = ", ".join(node.keys)
            clause = f"ORDER BY {', '.join(map(str, order))}" if order else ""
            columns = {name: name for name in fragment.columns}
            return fragment.select(f"{step} on {keys}", columns, clause, f"DISTINCT ON ({keys})", is_sorted=False)

        if not rows.has_together(node.keys):
            rows = self._cutter.hashed(first_rows(rows, "partial distinct"), node.keys)
        distinct = first_rows(rows, "distinct")
        return distinct._replace(is_repeatable=distinct.is_repeatable and not picks_rows)

    def _limit(self, node: r.Limit, needed: Needed) -> Fragment:
        cutter = self._cutter
        rows = self._plan(node.input, needed, Order.OF_FILES)._replace(is_repeatable=False)
        end = math.inf if node.count is None else min(node.count + node.offset, MOST_ROWS)
        if node.percentage is not None:
            whole = cutter.gathered(rows, "its LIMIT is a percentage").sorted()
            return whole.then(f"limit {node.percentage}%", clause=f"LIMIT {node.percentage}% OFFSET {node.offset}")
        if node.count is not None and not rows.is_on_one_rank:
            rows = _limited(rows, str(end), "0", end * cutter.ranks)
        if rows.is_on_one_rank or min(end, rows.most_rows) <= FEW_ROWS:
            limited = _limited(
                cutter.gathered(rows), str("ALL" if node.count is None else node.count), str(node.offset), end
            )
            return limited._replace(most_rows=min(end, limited.most_rows), is_repeatable=False)
        stored = cutter.ranged(rows, needed) if rows.order else cutter.kept(rows)
        starts = list(accumulate(stored.rank_rows or [0] * cutter.ranks, initial=0))
        skipped = [max(0, node.offset - start) for start in starts[:-1]]
        counts = [
            max(0, min(stop, end) - start - own) for start, stop, own in zip(starts, starts[1:], skipped, strict=False)
        ]
        own_count, own_offset = (f"{numbers}[getvariable('rank') + 1]" for numbers in (counts, skipped))
        limited = _limited(
            stored, own_count, own_offset, end, step=f"limit to each rank's part of {node.count or 'the rest'}"
        )
        return limited._replace(is_repeatable=False)

    def _join(self, node: r.Join, needed: Needed, order: Order) -> Fragment:
        columns = needed | columns_in(node.conditions)
        if node.kind == "POSITIONAL":
            left, right = (self._plan(side, columns, Order.OF_FILES) for side in (node.left, node.right))
            return self._joins.join(node, left, right)
        # A subquery in a WHERE is a join too, and users count on their ORDER BY to outlast it.
        right, left = (self._plan(side, columns, min(order, Order.OF_ORDER_BY)) for side in (node.right, node.left))
        joined = self._joins.join(node, left.unordered(), right.unordered())
        kept = [side.order for side in (left, right) if side.order and side.order[0].column in joined.columns]
        return joined._replace(order=kept[0] if kept else ())

    def _selected(self, selection: r.Selection, names: Sequence[str], order: Order = Order.NONE) -> Fragment:
        return self._plan(selection.relation, set(selection.columns), order).renamed(selection.columns, names)

    def _set_operation(self, node: r.SetOperation, order: Order) -> Fragment:
        cutter = self._cutter
        columns = node.columns
        inputs = [self._selected(each, columns, min(order, Order.OF_ORDER_BY)) for each in node.inputs]
        if all(each.is_on_one_rank for each in inputs) or any(each.recursions for each in inputs):
            inputs = [cutter.gathered(each, "it recurses").sorted() for each in inputs]
        elif node.operator != "UNION ALL":
            if not node.operator.endswith("ALL"):
                inputs = [
                    each.select("distinct", {name: name for name in columns}, prefix="DISTINCT") for each in inputs
                ]
            inputs = [cutter.hashed(each.unordered().only(columns), columns) for each in inputs]
        else:
            inputs = [cutter.spread(each.unordered().only(columns)) for each in inputs]
            # A stage with scans runs many times, and would repeat the rows that come of none.
            if not all(each.has_scans for each in inputs):
                inputs = [cutter.kept(each) if each.has_scans else each for each in inputs]
        return set_operation(node.operator, inputs, columns)

    def _recursion(self, node: r.Recursion) -> Fragment:
        columns = node.union.columns
        inputs = [self._cutter.gathered(self._selected(each, columns), "it recurses") for each in node.union.inputs]
        union = set_operation(node.union.operator, inputs, columns)
        sql = f"WITH RECURSIVE {node.name} AS ({union.sql}) SELECT * FROM {node.name}"
        return union._replace(
            sql=sql, steps=(*union.steps, "recurse"), recursions=union.recursions - {node.name}, most_rows=math.inf
        )

    def _reference(self, node: r.Reference) -> Fragment:
        target = node.target
        if isinstance(target, str):
            sql = f"SELECT * FROM {target} AS earlier({', '.join(node.columns)})"
            return Fragment(
                sql=sql,
                columns=tuple(node.columns),
                rows=1,
                unfiltered_rows=1,
                is_on_one_rank=True,
                recursions=frozenset([target]),
            )
        if id(target) not in self._common:
            rows = self._plan(target.relation, set(target.columns), Order.OF_ORDER_BY)
            self._common[id(target)] = rows if rows.recursions else self._cutter.kept(rows)
        rows = self._common[id(target)]
        # Each reference needs names of its own, for the columns of the order too.
        keys = [SortKey(self._cutter.new_column("key", self._cutter.types[column]), way) for column, way in rows.order]
        old = [*target.columns, *(key.column for key in rows.order)]
        renamed = rows.unordered().renamed(old, [*node.columns, *(key.column for key in keys)])
        return renamed._replace(order=tuple(keys), is_ranged=rows.is_ranged)

    def _uncut(self, node: r.Uncut) -> Fragment:
        tables = {}
        for name, selection in node.tables.items():
            rows = self._plan(selection.relation, set(selection.columns), Order.OF_FILES)
            names = [f"c{at}" for at in range(len(selection.columns))]
            tables[name] = self._cutter.gathered(rows).sorted().unordered().renamed(selection.columns, names)
        definitions = ", ".join(f"{name} AS NOT MATERIALIZED ({rows.sql})" for name, rows in tables.items())
        sql = f"{'WITH ' * bool(tables)}{definitions} SELECT * FROM ({node.sql}) AS whole({', '.join(node.columns)})"
        whole = combined(
            list(tables.values()), "the whole query", sql=sql, columns=tuple(node.columns), rows=1, unfiltered_rows=1
        )
        return whole._replace(
            parameters=node.parameters, notes=(f"runs on one rank, since {node.reason}",), is_repeatable=False
        )


def _kept_share(conditions: Sequence[Expression]) -> float:
    """Several conditions on the same columns mostly give a narrow range."""
    texts: dict[frozenset[str], list[str]] = {}
    for each in conditions:
        if not each.sql.endswith("IS NOT NULL)"):
            texts.setdefault(each.columns, []).append(each.sql)
    return math.prod(EQUAL_SHARE if len(own) > 1 or " = " in own[0] else OTHER_SHARE for own in texts.values())


def _shown(texts: Iterable[str], separator: str) -> str:
    return separator.join(texts).replace('"system".main.', "")


def _assignments(added: Mapping[str, str]) -> str:
    return _shown((f"{name} = {text}" for name, text in added.items()), ", ")


def _after(expressions: Iterable[Expression], fragment: Fragment) -> Fragment:
    return fragment._replace(is_repeatable=fragment.is_repeatable and not any(each.is_volatile for each in expressions))


def _grouped(
    rows: Fragment,
    step: str,
    keys: Sequence[str],
    sets: Sequence[Sequence[str]],
    values: Mapping[str, str],
    share: float = GROUPS_SHARE,
) -> Fragment:
    listed = ", ".join(f"({', '.join(each)})" for each in sets)
    clause = f"GROUP BY {listed}" if len(sets) == 1 else f"GROUP BY GROUPING SETS ({listed})"
    if len(sets) == 1 and keys:
        clause = f"GROUP BY {', '.join(keys)}"
    columns = {**{key: key for key in keys}, **values}
    step = f"{step}{f' by {listed}' if keys else ''}: {_assignments(values) if share < 1 else ', '.join(values)}"
    grouped = rows.unordered().select(step.removesuffix(": "), columns, clause)
    in_all_sets = set(keys).intersection(*sets)
    hashed_by = tuple(each & in_all_sets for each in rows.hashed_by)
    return grouped._replace(
        hashed_by=hashed_by if all(hashed_by) else (),
        rows=rows.rows * share if keys else 1,
        unfiltered_rows=rows.unfiltered_rows * share if keys else 1,
        most_rows=(rows.most_rows + 1) * len(sets) if keys else len(sets),
    )


def _limited(rows: Fragment, count: str, offset: str, most_rows: float, step: str = "") -> Fragment:
    """DuckDB keeps only the first rows of a sort if its ORDER BY and LIMIT stand together."""
    keys = ", ".join(map(str, rows.order))
    sorts = bool(keys) and not rows.is_sorted
    clause = f"{f'ORDER BY {keys}' if sorts else ''} LIMIT {count} OFFSET {offset}"
    step = (step or f"limit {count}{f' after {offset}' if offset != '0' else ''}") + (f" by {keys}" if sorts else "")
    return rows.then(step, clause=clause, is_sorted=bool(keys), rows=min(rows.rows, most_rows))
