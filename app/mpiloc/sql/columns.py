"""The columns of one query: their names and types, and expressions over them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from duckdb import DuckDBPyConnection

from mpiloc.sql import syntax
from mpiloc.sql.relations import Expression
from mpiloc.sql.syntax import Node, Unsupported
from mpiloc.sql.wire import is_inexact_in_arrow

# Of a reference, as the plan writes it, to the column that it means.
Scope = Mapping[tuple[str, ...], str]

# DuckDB makes constants of these while it plans. Any that is left would give each rank a time of its own.
_CLOCKS = {
    *("now", "today", "current_date", "current_localtime", "current_localtimestamp"),
    *("get_current_time", "get_current_timestamp", "transaction_timestamp"),
}


# The names of DuckDB's aggregates, and of its volatile functions. They are looked up once.
AGGREGATES: set[str] = set()
_VOLATILE: set[str] = set()


class Columns:
    def __init__(self, connection: DuckDBPyConnection) -> None:
        self.connection = connection
        self.types: dict[str, str] = {}
        if not AGGREGATES:
            query = "SELECT function_name, function_type, stability FROM duckdb_functions()"
            functions = connection.execute(
                f"{query} WHERE function_type = 'aggregate' OR stability = 'VOLATILE'"
            ).fetchall()
            _VOLATILE.update(name for name, _, stability in functions if stability == "VOLATILE" and name != "error")
            AGGREGATES.update(name for name, kind, _ in functions if kind == "aggregate")

    def add(self, hint: str, kind: str) -> str:
        """Give a new column's name. It needs no quotes, and tells the reader of a plan what the column is."""
        word = re.sub(r"\W+|_\d+$", "_", hint, flags=re.ASCII).strip("_")[:30]
        name = f"{word if word[:1].isalpha() else 'value'}_{len(self.types)}"
        self.types[name] = kind
        return name

    def add_all(self, hints: Sequence[str], expressions: Sequence[Expression]) -> dict[str, Expression]:
        """Give a new column for each expression."""
        select = f"SELECT {', '.join(expression.sql for expression in expressions)}"
        types = self.types_of(select, {name for expression in expressions for name in expression.columns})
        if any(map(is_inexact_in_arrow, types)):
            raise Unsupported("it makes a UNION or a VARIANT, which cannot be sent between ranks exactly")
        return {self.add(hint, kind): each for hint, kind, each in zip(hints, types, expressions, strict=True)}

    def type_of(self, resolved: Node) -> str:
        name = self.plain_column(resolved)
        if name:
            return self.types[name]
        expression = self.expression(resolved)
        return self.types_of(f"SELECT {expression.sql}", expression.columns)[0]

    def types_of(self, select: str, columns: Iterable[str]) -> list[str]:
        """For a SELECT that lacks its FROM."""
        return list(map(str, self.connection.sql(f"{select} FROM ({self.nulls(columns)})").types))

    def nulls(self, columns: Iterable[str]) -> str:
        return "SELECT " + (", ".join(f"CAST(NULL AS {self.types[name]}) AS {name}" for name in columns) or "1")

    def resolved(self, tree: Node, scope: Scope) -> Node:
        """Give an expression in terms of our columns. Any other name is a lambda's parameter."""

        def our_column(node: Node) -> Node | None:
            if node["class"] == "SUBQUERY":
                raise Unsupported("DuckDB leaves a subquery in its plan")
            if node["class"] == "LAMBDA" and self._hides_column(node):
                raise Unsupported("a lambda's parameter has the name that mpiloc has given to a column")
            if node["class"] != "COLUMN_REF":
                return None
            parts = tuple(node["column_names"])
            for length in (2, 1):
                if parts[:length] in scope:
                    return node | {"column_names": [scope[parts[:length]], *parts[length:]]}
            return None

        resolved: Node = syntax.rewritten(syntax.normalised(tree), our_column)
        return resolved

    def _hides_column(self, function: Node) -> bool:
        references = (node for node in syntax.expressions_in(function["lhs"]) if node["class"] == "COLUMN_REF")
        parameters = {node["column_names"][0].lower() for node in references}
        return not parameters.isdisjoint(map(str.lower, self.types))

    def plain_column(self, resolved: Node) -> str | None:
        """Give the column that an expression merely names."""
        # DuckDB marks text that has no collation so, and applies any other.
        if resolved["class"] == "COLLATE" and resolved["collation"] == "C":
            return self.plain_column(resolved["child"])
        names = resolved["column_names"] if resolved["class"] == "COLUMN_REF" else []
        return names[0] if len(names) == 1 and names[0] in self.types else None

    def expression(self, resolved: Node) -> Expression:
        name = self.plain_column(resolved)
        text = name or syntax.text_of(self.connection, [resolved]).removeprefix("SELECT ")
        return self.described(text, resolved)

    def described(self, text: str, resolved: Node) -> Expression:
        nodes = list(syntax.expressions_in(resolved))
        functions = {(node["function_name"], len(node["arguments"])) for node in nodes if node["class"] == "FUNCTION"}
        names = {name for name, _ in functions}
        if names & _CLOCKS or ("age", 1) in functions:
            raise Unsupported("it reads the clock for each row")
        columns = {node["column_names"][0] for node in nodes if node["class"] == "COLUMN_REF"} & self.types.keys()
        return Expression(text, frozenset(columns), is_volatile=bool(names & _VOLATILE))
