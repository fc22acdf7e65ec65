"""Divides an aggregate function into a partial step before an exchange, and a final one after it."""

import duckdb

from mpiloc.formats import duck
from mpiloc.sql import syntax
from mpiloc.sql.columns import Columns
from mpiloc.sql.relations import Call, Expression, Halves
from mpiloc.sql.syntax import Node
from mpiloc.sql.wire import is_sent_as_text

# The results of these are merged by a function. Rank 0 gives at least one row, so an empty count is still 0.
_MERGED_BY = {
    **dict.fromkeys(["count", "count_star", "count_if", "countif", "regr_count", "sum", "sum_no_overflow"], "sum"),
    **{name: name for name in ("min", "max", "bool_and", "bool_or", "bit_and", "bit_or", "bit_xor", "product")},
    "any_value": "any_value",
}
# These have a state of a fixed size, which DuckDB can export. Others keep all their values, and gain nothing.
_WITH_STATE = {
    *("avg", "mean", "favg", "fsum", "kahan_sum", "sumkahan", "first", "last", "arbitrary", "approx_count_distinct"),
    *("stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp", "sem", "skewness"),
    *("kurtosis", "kurtosis_pop", "corr", "covar_pop", "covar_samp"),
    *("regr_avgx", "regr_avgy", "regr_intercept", "regr_r2", "regr_slope", "regr_sxx", "regr_sxy", "regr_syy"),
    *("arg_min", "arg_max", "argmin", "argmax", "min_by", "max_by", "arg_min_null", "arg_max_null"),
}
LISTING = {"list", "array_agg", "string_agg", "group_concat", "listagg"}
PICKING = {"first", "last", "arbitrary", "any_value"}
_EXACT = {"count", "count_star", "count_if", "countif", "min", "max", "bool_and", "bool_or", "bit_and", "bit_or"}
_EXACT_WITHOUT_FLOATS = {"sum", "sum_no_overflow", "avg", "mean"}


def call_of(function: Node, columns: Columns) -> Call:
    """`function` is resolved."""
    name = function["function_name"]
    expression = columns.expression(function)
    (kind,) = columns.types_of(f"SELECT {expression.sql}", expression.columns)
    argument_types = [columns.type_of(argument) for argument in syntax.arguments_of(function)]
    column = columns.add(name, kind)
    is_ordered = bool(function["order_bys"]["orders"])
    halves = None
    if not (function["distinct"] or is_ordered):
        halves = _halves(name, expression, argument_types, kind, columns)
    has_floats = bool({"FLOAT", "DOUBLE"} & set(argument_types))
    return Call(
        column,
        expression,
        halves,
        lists_rows=name in LISTING and not is_ordered,
        picks_row=name in PICKING and not is_ordered,
        is_exact=name in _EXACT or (name in _EXACT_WITHOUT_FLOATS and not has_floats),
    )


def _halves(name: str, call: Expression, argument_types: list[str], kind: str, columns: Columns) -> Halves | None:
    # With a second argument, min and max give a list.
    if name in _MERGED_BY and not (name in ("min", "max") and len(argument_types) > 1):
        state = columns.add(f"partial_{name}", kind)
        return Halves(state, call.sql, f"CAST({_MERGED_BY[name]}({state}) AS {kind})")
    if name not in _WITH_STATE or len(argument_types) > 2 or any(map(is_sent_as_text, argument_types)):
        return None
    connection = columns.connection
    partial = f"{call.sql} EXPORT_STATE"
    try:
        # The type of a state is known only by what arrives.
        sent = connection.sql(f"SELECT {partial} FROM ({columns.nulls(call.columns)}) LIMIT 0").to_arrow_table()
        (arrived,) = connection.from_arrow(duck.Stream(sent.schema, list)).types
        state = columns.add(f"partial_{name}", str(arrived))
        signature = f"{duck.literal(name)}, [{', '.join(map(duck.literal, argument_types))}]"
        final = f"CAST(finalize(combine_aggr(to_aggregate_state({state}, {signature}))) AS {kind})"
        columns.types_of(f"SELECT {final}", [state])
    except (duckdb.BinderException, duckdb.NotImplementedException):
        return None
    return None if is_sent_as_text(str(arrived)) else Halves(state, partial, final)
