"""A fragment is the SQL of a stage that is still growing. An exchange ends it, and begins the next."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

import pyarrow as pa

from mpiloc.engine.checkpoint.digester import digest
from mpiloc.engine.plan import (
    Broadcast,
    ByHash,
    ByRange,
    Distribution,
    Exchange,
    Gather,
    Keep,
    Output,
    PlanBuilder,
    Scan,
    Stage,
)
from mpiloc.sql.database import Database
from mpiloc.sql.execution import Copy, Select
from mpiloc.sql.reads import ExchangeRead, Read, select_list
from mpiloc.sql.relations import SortKey
from mpiloc.sql.wire import has_fixed_width, to_wire, width_of

# DuckDB's own batches have so many rows.
_VECTOR_ROWS = 2048
_MOST_BATCH_ROWS = 64 * _VECTOR_ROWS
# A batch is cut by its rows, so it leaves room for text that is longer than most.
_LONG_VALUE_BYTES = 128


class Fragment(NamedTuple):
    """`sql` has the `columns`, and perhaps others. It is a tuple since a plan copies it thousands of times."""

    sql: str
    columns: tuple[str, ...]
    # Of all the ranks: an estimate, what that would be without any filter, and a bound.
    rows: float
    unfiltered_rows: float
    most_rows: float = math.inf

    reads: tuple[Read, ...] = ()
    steps: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    parameters: Mapping[str, Any] = MappingProxyType({})

    is_on_one_rank: bool = False
    # Rows lie by the hash of some values. Each set has the columns that hold one of them.
    hashed_by: tuple[frozenset[str], ...] = ()
    # The order that the rows should have, which is applied where it comes to matter.
    order: tuple[SortKey, ...] = ()
    # Whether each run gives its rows in that order already, and whether the ranks' rows follow each other in it.
    is_sorted: bool = False
    is_ranged: bool = False
    # The recursions that it stands in, and whose rows it reads. With any, it cannot be a stage of its own.
    recursions: frozenset[str] = frozenset()
    is_repeatable: bool = True

    # Whether it only reads what an exchange has stored. If that has run, each rank's rows and bytes are known.
    is_stored: bool = False
    rank_rows: Sequence[int] = ()
    sizes: Sequence[int] = ()

    @property
    def has_scans(self) -> bool:
        return any(isinstance(read.source, Scan) for read in self.reads)

    @property
    def is_counted(self) -> bool:
        """Whether `rows` is known, and no estimate."""
        return self.rows >= self.most_rows - 1

    @property
    def selectivity(self) -> float:
        return min(1, self.rows / max(1, self.unfiltered_rows))

    def select(
        self, step: str, columns: Mapping[str, str], clause: str = "", prefix: str = "", **changes: Any
    ) -> "Fragment":
        """Give `SELECT prefix columns FROM this clause`, where each column is given by its expression."""
        items = [name if value == name else f"{value} AS {name}" for name, value in columns.items()]
        sql = f"SELECT {prefix} {select_list(items)} FROM ({self.sql}) {clause}"
        steps = (*self.steps, step) if step else self.steps
        return self._replace(sql=sql, columns=tuple(columns), steps=steps, is_stored=False, sizes=(), **changes)

    def then(self, step: str, added: Mapping[str, str] | None = None, clause: str = "", **changes: Any) -> "Fragment":
        """The same, with all its columns and some more."""
        return self.select(step, {**{name: name for name in self.columns}, **(added or {})}, clause, **changes)

    def only(self, needed: Collection[str]) -> "Fragment":
        """Those of its order stay too."""
        ordering = {key.column for key in self.order}
        columns = tuple(name for name in self.columns if name in needed or name in ordering)
        hashed_by = tuple(each.intersection(columns) for each in self.hashed_by)
        return self._replace(columns=columns, hashed_by=hashed_by if all(hashed_by) else ())

    def renamed(self, old: Sequence[str], new: Sequence[str]) -> "Fragment":
        """An old column may get several new names."""
        pairs = list(zip(old, new, strict=True))
        hashed_by = tuple(frozenset(name for own, name in pairs if own in each) for each in self.hashed_by)
        columns = {name: own for own, name in pairs} | {key.column: key.column for key in self.order}
        renamed = self.select("", columns, hashed_by=hashed_by if all(hashed_by) else ())
        return renamed._replace(is_stored=self.is_stored, sizes=self.sizes)

    def unordered(self) -> "Fragment":
        return self._replace(order=(), is_sorted=False, is_ranged=False)

    def sorted(self) -> "Fragment":
        """Apply its order on each rank."""
        if self.is_sorted or not self.order:
            return self
        keys = ", ".join(map(str, self.order))
        return self.then(f"sort by {keys}", clause=f"ORDER BY {keys}", is_sorted=True)

    def has_together(self, keys: Collection[str]) -> bool:
        """Whether the rows that are equal in these columns lie on one rank."""
        return self.is_on_one_rank or (bool(self.hashed_by) and all(each & set(keys) for each in self.hashed_by))


def combined(fragments: Sequence[Fragment], step: str, **values: Any) -> Fragment:
    """Begin a fragment that has some others within it."""
    return Fragment(
        reads=tuple(dict.fromkeys(read for each in fragments for read in each.reads)),
        steps=(*(own for each in fragments for own in each.steps), step),
        notes=tuple(dict.fromkeys(note for each in fragments for note in each.notes)),
        is_on_one_rank=all(each.is_on_one_rank for each in fragments),
        recursions=frozenset().union(*(each.recursions for each in fragments)),
        is_repeatable=all(each.is_repeatable for each in fragments),
        **values,
    )


def _is_copy(fragment: Fragment) -> bool:
    """Whether its rows are just those that an exchange has stored, which then need not pass through DuckDB."""
    reads = fragment.reads
    return (
        bool(reads)
        and fragment.sql == f"SELECT * FROM {reads[0].name}"
        and isinstance(reads[0], ExchangeRead)
        and fragment.columns == tuple(reads[0].types)
    )


def _is_worth_measuring(fragment: Fragment, distribution: Distribution) -> bool:
    """Planning again takes as long as a small stage, and so is spared where it could learn nothing of use."""
    return not (isinstance(distribution, Gather) or (isinstance(distribution, Broadcast) and fragment.is_counted))


def set_operation(operator: str, inputs: Sequence[Fragment], columns: Sequence[str]) -> Fragment:
    """On each rank by itself, of fragments that all have the columns."""
    selects = [f"(SELECT {select_list(columns)} FROM ({each.sql}))" for each in inputs]
    counted = inputs if operator.startswith("UNION") else inputs[:1]
    return combined(
        inputs,
        operator.lower(),
        sql=f" {operator} ".join(selects),
        columns=tuple(columns),
        hashed_by=inputs[0].hashed_by if len({each.hashed_by for each in inputs}) == 1 else (),
        rows=sum(each.rows for each in counted),
        unfiltered_rows=sum(each.unfiltered_rows for each in counted),
        most_rows=sum(each.most_rows for each in counted),
    )


class Cutter:
    """Ends fragments with exchanges, and adds them to a plan as stages."""

    def __init__(self, builder: PlanBuilder, database: Database, types: Mapping[str, str], ranks: int) -> None:
        self._builder = builder
        self._database = database
        self.types = dict(types)
        self.ranks = ranks
        self.budget = database.budget
        self._is_for_join = False

    @contextmanager
    def for_join(self) -> Iterator[None]:
        """The stages that end in this block prepare a side of a join, and the report counts their time so."""
        self._is_for_join = True
        yield
        self._is_for_join = False

    def new_column(self, hint: str, kind: str) -> str:
        name = f"{hint}_{len(self.types)}"
        self.types[name] = kind
        return name

    def row_bytes(self, fragment: Fragment) -> float:
        if fragment.sizes and fragment.rows:
            return sum(fragment.sizes) / fragment.rows
        return 1 + sum(width_of(self.types[name]) for name in fragment.columns)

    def size_of(self, fragment: Fragment) -> float:
        return fragment.rows * self.row_bytes(fragment)

    def kept(self, fragment: Fragment) -> Fragment:
        """Store the rows where they are, so that their size is known, and they can be read more than once."""
        if fragment.is_stored:
            return fragment
        stored = self._cut(fragment, Keep())
        return stored._replace(
            is_on_one_rank=fragment.is_on_one_rank, hashed_by=fragment.hashed_by, is_ranged=fragment.is_ranged
        )

    def spread(self, fragment: Fragment) -> Fragment:
        """Make it fit for a stage that all the ranks run, although only rank 0 may have rows."""
        return self.kept(fragment)._replace(is_on_one_rank=False) if fragment.is_on_one_rank else fragment

    def gathered(self, fragment: Fragment, reason: str = "") -> Fragment:
        """Give a `reason` unless the rows are few."""
        if fragment.is_on_one_rank:
            return fragment
        notes = (f"runs on one rank, since {reason}",) if reason else ()
        return self._cut(fragment, Gather())._replace(is_on_one_rank=True, notes=notes)

    def broadcast(self, fragment: Fragment) -> Fragment:
        """Only a join may read the result, since every rank has all of it."""
        copies = self._cut(fragment, Broadcast(), copies=self.ranks)
        return copies._replace(is_stored=False)

    def hashed(self, fragment: Fragment, keys: Sequence[str]) -> Fragment:
        """Values that DuckDB takes for equal have one hash, as in its own hash tables."""
        hashing = self.new_column("hash", "UBIGINT")
        keyed = fragment.select("", {hashing: f"hash({', '.join(keys)})", **{name: name for name in fragment.columns}})
        stored = self._cut(keyed, ByHash(keys, sends_first_column=False), sent=fragment.columns)
        return stored._replace(hashed_by=tuple(frozenset([key]) for key in keys))

    def together(self, fragment: Fragment, keys: Sequence[str], reason: str) -> Fragment:
        """Bring the rows that are equal in the keys to one rank. With no keys that is all of them, for this reason."""
        if fragment.has_together(keys):
            return fragment
        return self.hashed(fragment, keys) if keys else self.gathered(fragment, reason)

    def ranged(self, fragment: Fragment, needed: Collection[str]) -> Fragment:
        """Give each rank a range of the fragment's order."""
        key = self.new_column("sort_key", "BLOB")
        arguments = ", ".join(f"{column}, '{direction}'" for column, direction in fragment.order)
        others = {name: name for name in fragment.columns if name in needed}
        keyed = fragment.select("", {key: f"create_sort_key({arguments})", **others})
        stored = self._cut(keyed, ByRange(list(map(str, fragment.order))))
        return stored._replace(order=(SortKey(key),), is_ranged=True)

    def last_stage(self, fragment: Fragment, columns: Sequence[str], schema: pa.Schema) -> Stage:
        items = [f"{to_wire(name, self.types[name])} AS c{at}" for at, name in enumerate(columns)]
        stage = self._stage(fragment, items, columns, Output(is_uniform=True), schema)
        return replace(stage, schema=[(name, self.types[own]) for name, own in zip(schema.names, columns, strict=True)])

    def _cut(
        self, fragment: Fragment, distribution: Distribution, *, copies: int = 1, sent: Sequence[str] | None = None
    ) -> Fragment:
        sent = fragment.columns if sent is None else sent
        items = [f"{to_wire(name, self.types[name])} AS {name}" for name in fragment.columns]
        if not sent:
            items.append(select_list([]))
        types = {name: self.types[name] for name in sent}
        exchange = Exchange(distribution, is_measured=_is_worth_measuring(fragment, distribution))
        stage = replace(self._stage(fragment, items, sent, exchange), schema=list(types.items()))
        if _is_copy(fragment):
            stage = replace(stage, operator=Copy(fragment.reads[0]))
        received = self._builder.add(stage)
        name = f"stage_{received.stage + 1}"
        identity = stage.checkpoint_key if fragment.is_repeatable else None
        stored = Fragment(
            sql=f"SELECT * FROM {name}",
            columns=tuple(sent),
            reads=(ExchangeRead(name, received, types, identity),),
            order=fragment.order,
            rows=fragment.rows,
            unfiltered_rows=fragment.unfiltered_rows,
            most_rows=fragment.most_rows,
            is_stored=True,
        )
        outcome = self._builder.outcome_of(received)
        if outcome is None or not exchange.is_measured:
            return stored
        rows = sum(outcome.rows) // copies
        return stored._replace(
            rows=rows, most_rows=rows, rank_rows=outcome.rows, sizes=outcome.sizes[: len(outcome.sizes) // copies]
        )

    def _stage(
        self,
        fragment: Fragment,
        items: Sequence[str],
        columns: Sequence[str],
        output: Exchange | Output,
        schema: pa.Schema | None = None,
    ) -> Stage:
        sql = f"SELECT {', '.join(items)} FROM ({fragment.sql})"
        identities = [read.identity for read in fragment.reads]
        batch_rows = self._batch_rows([self.types[name] for name in columns])
        phase = "map" if fragment.has_scans or not self._builder.stages else "reduce"
        return Stage(
            inputs=[read.source for read in fragment.reads],
            operator=Select(
                self._database, sql, fragment.parameters, fragment.reads, fragment.steps, batch_rows, schema
            ),
            output=output,
            phase="join" if self._is_for_join else phase,
            is_on_one_rank=fragment.is_on_one_rank,
            notes=fragment.notes,
            checkpoint_key=None if None in identities else digest([sql, identities]),
        )

    def _batch_rows(self, types: Sequence[str]) -> int:
        row_bytes = 1 + sum(width_of(kind) if has_fixed_width(kind) else _LONG_VALUE_BYTES for kind in types)
        vectors = self.budget.batch // (row_bytes * _VECTOR_ROWS)
        return min(_MOST_BATCH_ROWS, max(1, vectors) * _VECTOR_ROWS)
