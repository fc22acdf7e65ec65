"""A query as a tree of relations. Every column has a name of its own in the whole tree, so none is ever renamed.

A relation has its input's columns beside those that it adds, unless it groups them.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class Expression(NamedTuple):
    sql: str
    columns: frozenset[str] = frozenset()
    is_volatile: bool = False


def columns_in(expressions: Iterable[Expression]) -> frozenset[str]:
    return frozenset().union(*(expression.columns for expression in expressions))


class SortKey(NamedTuple):
    column: str
    # As in DESC NULLS LAST.
    direction: str = "ASC NULLS LAST"

    def __str__(self) -> str:
        return f"{self.column} {self.direction}"


class Relation:
    pass


class Selection(NamedTuple):
    """A relation's columns in an order, in which one may stand twice."""

    relation: Relation
    columns: Sequence[str]


@dataclass(frozen=True, eq=False)
class TableScan(Relation):
    """`columns` has the place of each in the table. `files` has the numbers of those that filters leave, if not all."""

    table: int
    columns: Mapping[str, int]
    size: int
    files: Sequence[int] | None = None


@dataclass(frozen=True, eq=False)
class Constant(Relation):
    """A SELECT that reads no table."""

    select: Expression
    columns: Sequence[str]
    rows: float


@dataclass(frozen=True, eq=False)
class Filter(Relation):
    input: Relation
    conditions: Sequence[Expression]


@dataclass(frozen=True, eq=False)
class Project(Relation):
    """`unnested` has the lists that some of the expressions make rows of."""

    input: Relation
    added: Mapping[str, Expression]
    unnested: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Lateral(Relation):
    """Pairs each row with those of a SELECT that refers to it."""

    input: Relation
    select: Expression
    columns: Sequence[str]


@dataclass(frozen=True, eq=False)
class Sample(Relation):
    input: Relation
    clause: str
    # Whether each row is drawn by itself.
    is_rowwise: bool


@dataclass(frozen=True, eq=False)
class Window(Relation):
    input: Relation
    added: Mapping[str, Expression]
    partition: Sequence[str]
    # Whether it has no ORDER BY of its own, and yet depends on the order of its rows.
    follows_input: bool


class Halves(NamedTuple):
    """An aggregate in two steps: `partial` gives the column `state`, and `final` merges those."""

    state: str
    partial: str
    final: str


class Call(NamedTuple):
    column: str
    expression: Expression
    halves: Halves | None
    # Whether its value lists its rows in the order of the input, or picks one by that order.
    lists_rows: bool
    picks_row: bool
    # Whether it gives the same bytes in any order.
    is_exact: bool


@dataclass(frozen=True, eq=False)
class Aggregate(Relation):
    """With several grouping `sets`, `groupings` has the values of GROUPING, the last of which tells the sets apart."""

    input: Relation
    keys: Sequence[str]
    sets: Sequence[Sequence[str]]
    calls: Sequence[Call]
    groupings: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Distinct(Relation):
    """Keeps each key's first row in the `order`."""

    input: Relation
    keys: Sequence[str]
    order: Sequence[SortKey]


@dataclass(frozen=True, eq=False)
class Sort(Relation):
    input: Relation
    order: Sequence[SortKey]


@dataclass(frozen=True, eq=False)
class Limit(Relation):
    input: Relation
    count: int | None
    offset: int
    percentage: float | None = None


class JoinKey(NamedTuple):
    left: str
    right: str
    matches_nulls: bool

    def flipped(self) -> "JoinKey":
        return JoinKey(self.right, self.left, self.matches_nulls)

    def __str__(self) -> str:
        return f"{self.left} {'IS NOT DISTINCT FROM' if self.matches_nulls else '='} {self.right}"


@dataclass(frozen=True, eq=False)
class Join(Relation):
    """`kind` is DuckDB's name, or POSITIONAL. The `conditions` include the `keys`. A MARK join adds its `marker`."""

    left: Relation
    right: Relation
    kind: str
    is_asof: bool
    keys: Sequence[JoinKey]
    conditions: Sequence[Expression]
    marker: str | None


@dataclass(frozen=True, eq=False)
class SetOperation(Relation):
    """`operator` is as in SQL, such as EXCEPT ALL."""

    operator: str
    inputs: Sequence[Selection]
    columns: Sequence[str]


@dataclass(frozen=True, eq=False)
class Recursion(Relation):
    """The second input of `union` refers to its own rows by the `name`."""

    name: str
    union: SetOperation


@dataclass(frozen=True, eq=False)
class Reference(Relation):
    """To a common table expression, or by its name to a `Recursion` that it stands in."""

    target: Selection | str
    columns: Sequence[str]


@dataclass(frozen=True, eq=False)
class Uncut(Relation):
    """A whole query whose plan cannot be cut. It reads each of the `tables` by its name."""

    sql: str
    parameters: Mapping[str, Any]
    tables: Mapping[str, Selection]
    columns: Sequence[str]
    reason: str
