"""One rank's DuckDB for the length of a job."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from mpiloc.engine.batches import Batches, empty_batch
from mpiloc.engine.budget import Budget
from mpiloc.engine.inputs import Site
from mpiloc.errors import MpilocError
from mpiloc.formats import duck
from mpiloc.kernels import release_memory
from mpiloc.sizes import MIB
from mpiloc.sql.instances import Limits, borrowed

# Up to here, what the allocators keep of earlier stages would be much of the budget.
_SMALL_BUDGET = 256 * MIB
# From version 1.5 on, a decimal of up to 18 digits takes 8 bytes and not 16.
_ARROW_BETWEEN_STAGES = "1.5"
_ARROW_OUTSIDE = "1.0"
# A stage's joins have their order and their sides already, and DuckDB knows no size of an Arrow stream.
# The other optimisers would scan a split twice.
_DISABLED_IN_STAGES = (
    "join_order,build_side_probe_side,late_materialization,top_n_window_elimination,window_self_join,"
    "self_join_aggregate,row_group_pruner"
)
# These would draw conclusions from the stand-ins, which are no samples, or write what only DuckDB itself can run.
_DISABLED_IN_PLANS = (
    "statistics_propagation,compressed_materialization,late_materialization,partial_aggregate_pushdown,in_clause,"
    "aggregate_reuse,grouping_sets,self_join_aggregate,top_n_window_elimination,row_group_pruner,partitioned_execution"
)


class Database:
    """Making one is collective. It has rank 0's time zone."""

    def __init__(self, site: Site, budget: Budget) -> None:
        self.budget = budget
        self._area = site.area
        self.rank = site.group.rank
        self.threads = site.options.threads
        # The first error of a call that DuckDB has made into Python, which it hands on only as text.
        self._failure: BaseException | None = None
        with site.group.sharing_errors():
            scratch = Path(site.options.scratch or tempfile.gettempdir()).absolute()
            self._instance = site.resources.enter_context(borrowed(Limits(self.threads, budget.database, scratch)))
        self.connection = self._instance.connection
        self.files = self._instance.files
        self.directory = self._instance.directory
        self.zone: str = site.group.broadcast(self._instance.own_zone)
        self.connection.execute(
            f"SET TimeZone = {duck.literal(self.zone)}; SET VARIABLE rank = {self.rank}; "
            f"SET disabled_optimizers = '{_DISABLED_IN_STAGES}'; SET arrow_output_version = '{_ARROW_OUTSIDE}'"
        )

    def optimised(self, query: str, parameters: Mapping[str, Any]) -> str:
        """Give DuckDB's plan for a query, as SQL."""
        self.connection.execute(f"SET disabled_optimizers = '{_DISABLED_IN_PLANS}'")
        try:
            return str(self.connection.execute(f"EXPLAIN (SQL) {query}", parameters).fetchall()[0][-1])
        finally:
            self.connection.execute(f"SET disabled_optimizers = '{_DISABLED_IN_STAGES}'")

    @contextmanager
    def streaming(self, name: str, schema: pa.Schema, batches: Callable[[], Batches]) -> Iterator[None]:
        """Let the queries in this block read the batches by that name."""
        with ExitStack() as begun:

            def guarded_batches() -> Batches:
                with self.guarded():
                    yield from batches()

            def begin() -> Batches:
                # A query may end before its input does.
                stream = guarded_batches()
                begun.callback(stream.close)  # type: ignore[attr-defined]
                return stream

            self.connection.register(name, duck.Stream(schema, begin))
            try:
                yield
            finally:
                self.connection.unregister(name)

    def rows(self, query: str, parameters: Mapping[str, Any], batch_rows: int, *, is_output: bool) -> Batches:
        """The first batch is empty. Raise MpilocError for DuckDB's errors, and those of its inputs as they were."""
        self.connection.execute(
            f"SET arrow_output_version = '{_ARROW_OUTSIDE if is_output else _ARROW_BETWEEN_STAGES}'"
        )
        spilled = 0
        if self.budget.total <= _SMALL_BUDGET:
            release_memory()
            pa.default_memory_pool().release_unused()
        with self.reporting(), self.connection.sql(query, params=parameters).to_arrow_reader(batch_rows) as reader:
            yield empty_batch(reader.schema)
            for batch in reader:
                now_spilled = self._spilled_bytes()
                self._area.written_bytes += max(0, now_spilled - spilled)
                spilled = max(spilled, now_spilled)
                self._instance.has_spilled |= spilled > 0
                yield batch

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """For what DuckDB calls."""
        try:
            yield
        except GeneratorExit:
            raise
        except BaseException as error:
            self._failure = self._failure or error
            raise

    @contextmanager
    def reporting(self) -> Iterator[None]:
        self._failure = None
        try:
            with duck.translated_errors():
                yield
        except (MpilocError, OSError, RuntimeError, pa.ArrowException) as error:
            if self._failure:
                raise self._failure from None
            # A signal's handler has raised it.
            if error.__context__ and not isinstance(error.__context__, Exception):
                raise error.__context__ from None
            raise MpilocError(_with_advice(str(error))) from None

    def _spilled_bytes(self) -> int:
        size = 0
        for entry in os.scandir(self.directory):
            with suppress(FileNotFoundError):
                size += entry.stat().st_size
        return size


def _with_advice(message: str) -> str:
    """DuckDB's own advice is about its settings, and the line that it quotes is not the user's."""
    if message.startswith("Out of Memory"):
        return f"{message.splitlines()[0]}; raise --memory, or choose a larger --spill-dir if that is full"
    return message.partition("\n\nLINE")[0]
