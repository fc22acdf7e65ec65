"""Reads the SQL that DuckDB writes for an optimised plan as a tree of relations.

That SQL is regular: every table has an alias and names for its columns, every subquery has become a join, and every
cast and collation is written out. Anything else raises Unsupported.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from mpiloc.sql import syntax
from mpiloc.sql.aggregates import LISTING, PICKING, call_of
from mpiloc.sql.columns import AGGREGATES, Columns, Scope
from mpiloc.sql.relations import (
    Aggregate,
    Call,
    Constant,
    Distinct,
    Expression,
    Filter,
    Join,
    JoinKey,
    Lateral,
    Limit,
    Project,
    Recursion,
    Reference,
    Relation,
    Sample,
    Selection,
    SetOperation,
    Sort,
    SortKey,
    TableScan,
    Window,
)
from mpiloc.sql.syntax import Node, Unsupported

MARKER = "__mark_join_marker"
# A guess for a table function.
_GENERATED_ROWS = 1000
_EQUALITIES = ("COMPARE_EQUAL", "COMPARE_NOT_DISTINCT_FROM")
_DIRECTIONS = {"ASCENDING": "ASC", "DESCENDING": "DESC"}

# What a name in a FROM stands for, and the types of its columns.
_Tables = Mapping[str, tuple[Selection | str, Sequence[str]]]


class Translator:
    """`scan` gives a new scan of the table whose stand-in has a path, or None. `prune` leaves out files by a filter."""

    def __init__(
        self,
        columns: Columns,
        scan: Callable[[str], TableScan | None],
        prune: Callable[[TableScan, Sequence[Expression]], TableScan],
    ) -> None:
        self._columns = columns
        self._scan = scan
        self._prune = prune
        self._has_collations = False

    def translate(self, query: Node) -> Selection:
        collations = {node["collation"] for node in syntax.expressions_in(query) if node["class"] == "COLLATE"}
        self._has_collations = bool(collations - {"C"})
        return self._query(query, {})

    def _query(self, node: Node, tables: _Tables) -> Selection:
        for entry in node["cte_map"]["map"]:
            selection = self._query(entry["value"]["query_node"], tables)
            tables = {**tables, entry["key"]: (selection, self._types_of(selection))}
        if node["type"] == "SELECT_NODE":
            return self._select(node, tables)
        if node["modifiers"] or node.get("key_targets"):
            raise Unsupported("it recurses with USING KEY")
        if node["type"] == "RECURSIVE_CTE_NODE":
            return self._recursion(node, tables)
        if node["setop_type"] != "UNION" and self._has_collations:
            raise Unsupported("it has both a collation, and INTERSECT or EXCEPT")
        operator = node["setop_type"] + " ALL" * node["setop_all"]
        operation = self._set_operation(operator, [self._query(child, tables) for child in node["children"]])
        return Selection(operation, operation.columns)

    def _types_of(self, selection: Selection) -> list[str]:
        return [self._columns.types[name] for name in selection.columns]

    def _set_operation(self, operator: str, inputs: Sequence[Selection]) -> SetOperation:
        types = self._types_of(inputs[0])
        if any(self._types_of(other) != types for other in inputs):
            raise Unsupported("the sides of a set operation have different types")
        return SetOperation(operator, inputs, list(map(self._columns.add, inputs[0].columns, types)))

    def _recursion(self, node: Node, tables: _Tables) -> Selection:
        name = self._columns.add("recursion", "BOOLEAN")
        first = self._query(node["left"], tables)
        step = self._query(node["right"], {**tables, node["cte_name"]: (name, self._types_of(first))})
        union = self._set_operation("UNION ALL" if node["union_all"] else "UNION", [first, step])
        return Selection(Recursion(name, union), union.columns)

    def _from(self, table: Node, tables: _Tables) -> tuple[Relation, Scope]:
        if table.get("sample"):
            raise Unsupported("it samples a side of a join")
        if table["type"] == "JOIN":
            return self._join(table, tables)
        selection = self._table(table, tables)
        return selection.relation, _scope_of(table, selection.columns)

    def _table(self, table: Node, tables: _Tables) -> Selection:
        if table["type"] == "EMPTY":
            return Selection(Constant(Expression("SELECT 1"), (), 1), ())
        if table["type"] == "BASE_TABLE" and table["table_name"] in tables:
            target, types = tables[table["table_name"]]
            hints = table["column_name_alias"] if isinstance(target, str) else target.columns
            columns = list(map(self._columns.add, hints, types))
            return Selection(Reference(target, columns), columns)
        if table["type"] == "SUBQUERY":
            query = table["subquery"]["node"]
            values = query.get("from_table", {}).get("values")
            return self._constant(table, len(values)) if values else self._query(query, tables)
        if table["type"] != "TABLE_FUNCTION":
            raise Unsupported("it reads one of DuckDB's own tables")
        path = next((node for node in syntax.expressions_in(table["function"]) if node["class"] == "CONSTANT"), None)
        scan = self._scan(path["literal"].get("text", "")) if path else None
        return Selection(scan, list(scan.columns)) if scan else self._constant(table, _GENERATED_ROWS)

    def _constant(self, table: Node, rows: float) -> Selection:
        select, columns = self._generated(table, {})
        return Selection(Constant(select, columns, rows), columns)

    def _generated(self, table: Node, scope: Scope) -> tuple[Expression, list[str]]:
        """For VALUES or a table function, which may refer to the `scope`."""
        columns = self._columns
        resolved = syntax.rewritten(table, lambda node: columns.resolved(node, scope) | {"alias": node["alias"]})
        star = {"class": "STAR", "type": "STAR"}
        select = columns.described(syntax.text_of(columns.connection, [star], resolved), resolved)
        lateral = f"SELECT made.* FROM ({columns.nulls(select.columns)}), LATERAL ({select.sql}) AS made"
        names = [columns.add("value", str(kind)) for kind in columns.connection.sql(lateral).types]
        return select._replace(sql=f"SELECT * FROM ({select.sql}) AS made({', '.join(names)})"), names

    def _join(self, node: Node, tables: _Tables) -> tuple[Relation, Scope]:
        left, left_scope = self._from(node["left"], tables)
        if node["right"]["type"] == "TABLE_FUNCTION" and self._reads(node["right"]["function"], left_scope):
            if node["ref_type"] != "CROSS":
                raise Unsupported("it has an outer join with a table function")
            select, names = self._generated(node["right"], left_scope)
            return Lateral(left, select, names), {**left_scope, **_scope_of(node["right"], names)}
        right, right_scope = self._from(node["right"], tables)
        scope = {**left_scope, **right_scope}
        keys = []
        conditions = []
        for conjunct in syntax.conjuncts_of(node["condition"]):
            operands = self._operands(conjunct, left_scope, right_scope)
            if operands:
                left, (left_key,) = self._extended(left, [operands[0]], left_scope)
                right, (right_key,) = self._extended(right, [operands[1]], right_scope)
                key = JoinKey(left_key, right_key, conjunct["type"] != "COMPARE_EQUAL")
                conditions.append(Expression(str(key), frozenset([left_key, right_key])))
                # Equal values of different types have different hashes.
                if self._columns.types[left_key] == self._columns.types[right_key]:
                    keys.append(key)
            else:
                conditions.append(self._expression(conjunct, scope))
        kind = "POSITIONAL" if node["ref_type"] == "POSITIONAL" else node["join_type"].replace("OUTER", "FULL")
        marker = self._columns.add("is_found", "BOOLEAN") if kind == "MARK" else None
        if marker:
            scope = {**left_scope, (MARKER,): marker}
        return Join(left, right, kind, node["ref_type"] == "ASOF", keys, conditions, marker), scope

    def _operands(self, conjunct: Node, left: Scope, right: Scope) -> tuple[Node, Node] | None:
        """Of an equality between the sides of a join: the left side's, and the right side's."""
        if conjunct["type"] not in _EQUALITIES:
            return None
        for one, other in ((conjunct["left"], conjunct["right"]), (conjunct["right"], conjunct["left"])):
            reads_own = self._reads(one, left) and self._reads(other, right)
            if reads_own and not self._reads(one, right) and not self._reads(other, left):
                return one, other
        return None

    @staticmethod
    def _reads(expression: Node, scope: Scope) -> bool:
        references = (node for node in syntax.expressions_in(expression) if node["class"] == "COLUMN_REF")
        return any(tuple(node["column_names"][:2]) in scope for node in references)

    def _expression(self, node: Node, scope: Scope) -> Expression:
        return self._columns.expression(self._columns.resolved(node, scope))

    def _extended(self, relation: Relation, nodes: Sequence[Node], scope: Scope) -> tuple[Relation, list[str]]:
        """Give a column for each expression, and the relation that has them."""
        resolved = [self._columns.resolved(node, scope) for node in nodes]
        names = list(map(self._columns.plain_column, resolved))
        computed = [node for node, name in zip(resolved, names, strict=True) if name is None]
        if not computed:
            return relation, list(filter(None, names))
        hints = [node.get("function_name", "value") for node in computed]
        added = self._columns.add_all(hints, list(map(self._columns.expression, computed)))
        unnests = [node for node in syntax.expressions_in(computed) if node.get("function_name") == "unnest"]
        lists = [self._columns.expression(syntax.arguments_of(node)[0]).sql for node in unnests]
        new_names = iter(added)
        return Project(relation, added, lists), [name or next(new_names) for name in names]

    def _filtered(self, relation: Relation, condition: Node | None, scope: Scope) -> Relation:
        conditions = [self._expression(conjunct, scope) for conjunct in syntax.conjuncts_of(condition)]
        if not conditions:
            return relation
        if isinstance(relation, Filter) and isinstance(relation.input, TableScan):
            return Filter(replace(relation, input=self._prune(relation.input, conditions)), conditions)
        return Filter(self._prune(relation, conditions) if isinstance(relation, TableScan) else relation, conditions)

    def _select(self, node: Node, tables: _Tables) -> Selection:
        relation, scope = self._from(node["from_table"], tables)
        if node["having"] or node["qualify"]:
            raise Unsupported("DuckDB leaves HAVING or QUALIFY in its plan")
        if node["sample"]:
            relation = _sampled(relation, node["sample"])
        relation = self._filtered(relation, node["where_clause"], scope)
        modifiers = {modifier["type"]: modifier for modifier in node["modifiers"]}
        orders = modifiers.get("ORDER_MODIFIER", {}).get("orders", [])
        distinct_on = modifiers.get("DISTINCT_MODIFIER", {}).get("distinct_on_targets", [])
        width = len(node["select_list"])
        wanted = [*node["select_list"], *(order["expression"] for order in orders), *distinct_on]
        relation, wanted = self._aggregated(relation, node, list(map(syntax.normalised, wanted)), scope)
        relation, wanted = self._windowed(relation, wanted, scope)
        relation, names = self._extended(relation, wanted, scope)
        order = list(map(_sort_key, names[width:], orders))
        if "DISTINCT_MODIFIER" in modifiers:
            keys = names[width + len(orders) :] or names[:width]
            relation = Distinct(relation, list(dict.fromkeys(keys)), order)
        if order:
            relation = Sort(relation, order)
        if "LIMIT_MODIFIER" in modifiers:
            relation = self._limited(relation, modifiers["LIMIT_MODIFIER"])
        return Selection(relation, names[:width])

    def _aggregated(
        self, relation: Relation, node: Node, wanted: list[Node], scope: Scope
    ) -> tuple[Relation, list[Node]]:
        """Give the expressions in terms of the groups' keys and aggregates, if there are any."""
        columns = self._columns
        groups = list(map(syntax.normalised, node["group_expressions"]))
        if not (groups or node["group_sets"] or any(map(_is_aggregate, syntax.expressions_in(wanted)))):
            return relation, wanted
        relation, keys = self._extended(relation, groups, scope)
        has_sets = len(node["group_sets"]) > 1
        if has_sets and keys:
            # Two keys may be one column, and yet be null in different sets.
            copies = columns.add_all(keys, [Expression(key, frozenset([key])) for key in keys])
            relation = Project(relation, copies)
            keys = list(copies)
        calls: list[Call] = []
        groupings: dict[str, str] = {}

        def grouping_of(arguments: Sequence[str]) -> Node:
            name = columns.add("grouping", "BIGINT")
            groupings[name] = f"GROUPING({', '.join(arguments)})" if has_sets else "CAST(0 AS BIGINT)"
            return syntax.column(name)

        def lifted(part: Node) -> Node | None:
            if part | {"alias": ""} in groups:
                return syntax.column(keys[groups.index(part | {"alias": ""})]) | {"alias": part["alias"]}
            if part["type"] == "GROUPING_FUNCTION":
                return grouping_of([keys[groups.index(child)] for child in part["children"]])
            if not _is_aggregate(part):
                return None
            calls.append(call_of(columns.resolved(part, scope), columns))
            return syntax.column(calls[-1].column) | {"alias": part["alias"]}

        wanted = syntax.rewritten(wanted, lifted)
        if has_sets and keys:
            grouping_of(keys)
        sets = [list(dict.fromkeys(keys[at] for at in each)) for each in node["group_sets"] or [[]]]
        return Aggregate(relation, list(dict.fromkeys(keys)), sets, calls, groupings), wanted

    def _windowed(self, relation: Relation, wanted: list[Node], scope: Scope) -> tuple[Relation, list[Node]]:
        """Give the expressions in terms of a column for each window function."""
        windows: dict[tuple[str, ...], dict[str, Expression]] = {}
        following: set[tuple[str, ...]] = set()

        def lifted(part: Node) -> Node | None:
            nonlocal relation
            if part["class"] != "WINDOW":
                return None
            relation, partition = self._extended(relation, part["partitions"], scope)
            expression = self._expression(part | {"partitions": list(map(syntax.column, partition))}, scope)
            added = self._columns.add_all([part["function_name"]], [expression])
            windows.setdefault(tuple(partition), {}).update(added)
            if _follows_input(part):
                following.add(tuple(partition))
            return syntax.column(*added)

        wanted = syntax.rewritten(wanted, lifted)
        # One that follows the whole input's order must see it before any other window changes it.
        for partition in sorted(windows, key=lambda partition: bool(partition) == (() in following)):
            relation = Window(relation, windows[partition], list(dict.fromkeys(partition)), partition in following)
        return relation, wanted

    def _limited(self, relation: Relation, modifier: Node) -> Limit:
        def value_of(node: Node | None) -> float | None:
            if node is None:
                return None
            value: float | None = self._columns.connection.sql(f"SELECT {self._expression(node, {}).sql}").fetchall()[
                0
            ][0]
            return value

        limit = value_of(modifier["limit"])
        offset = int(value_of(modifier["offset"]) or 0)
        if modifier.get("limit_type") == "PERCENTAGE":
            return Limit(relation, None, offset, percentage=limit)
        return Limit(relation, None if limit is None else int(limit), offset)


def _scope_of(table: Node, columns: Sequence[str]) -> Scope:
    return {(table["alias"], name): own for name, own in zip(table.get("column_name_alias", ()), columns, strict=False)}


def _is_aggregate(node: Node) -> bool:
    return node["class"] == "FUNCTION" and node["function_name"] in AGGREGATES


def _follows_input(window: Node) -> bool:
    name = window["function_name"]
    counts_rows = "ROWS" in window["start"] or "ROWS" in window["end"]
    ignores_order = name in AGGREGATES and name not in LISTING | PICKING and not counts_rows
    return not (window["orders"] or ignores_order)


def _sort_key(column: str, order: Node) -> SortKey:
    nulls = "NULLS FIRST" if order["null_order"] == "NULLS FIRST" else "NULLS LAST"
    return SortKey(column, f"{_DIRECTIONS.get(order['type'], 'ASC')} {nulls}")


def _sampled(relation: Relation, sample: Node) -> Sample:
    is_percentage = sample.get("is_percentage", False)
    method = sample["method"]
    seed = sample["seed"]
    size = f"{sample['sample_size']['value']} {'PERCENT' if is_percentage else 'ROWS'}"
    clause = f"USING SAMPLE {size} ({method}{f', {seed}' if seed >= 0 else ''})"
    return Sample(relation, clause, is_rowwise=is_percentage and method.lower() != "reservoir" and seed < 0)
