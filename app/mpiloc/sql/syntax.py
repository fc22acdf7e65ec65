"""DuckDB's syntax trees, as its JSON has them."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from duckdb import DuckDBPyConnection

from mpiloc.errors import MpilocError

Node = dict[str, Any]

# Without these, equal expressions are equal trees.
_INCIDENTAL = ("alias", "query_location", "query_location_length")
_QUOTED = re.compile(r"""("[^"]*")+|('[^']*')+""")


class Unsupported(Exception):
    """A plan cannot be cut. The message goes on from "since"."""


def parse(connection: DuckDBPyConnection, text: str) -> Node:
    """Raise MpilocError unless the text is one SELECT."""
    ((serialized,),) = connection.execute("SELECT json_serialize_sql($1)", [text]).fetchall()
    tree = json.loads(serialized)
    if tree["error"] and tree["error_type"] == "parser":
        raise MpilocError(f"Parser Error: {tree['error_message'].partition(chr(10) * 2 + 'LINE')[0]}")
    if tree["error"] or len(tree["statements"]) != 1:
        raise MpilocError("a query is one SELECT, and no other statement; a PIVOT must list its values, with IN")
    node: Node = tree["statements"][0]["node"]
    return node


def without_nul(plan: str) -> str:
    """DuckDB writes a NUL into a plan's strings as it is, and its parser would end them there."""

    def spelled(match: re.Match[str]) -> str:
        is_affected = match[0].startswith("'") and "\0" in match[0]
        return "(" + match[0].replace("\0", "' || chr(0) || '") + ")" if is_affected else match[0]

    return _QUOTED.sub(spelled, plan) if "\0" in plan else plan


def text_of(connection: DuckDBPyConnection, select_list: list[Node], from_table: Node | None = None) -> str:
    """Give the text of a SELECT."""
    node = {
        "type": "SELECT_NODE",
        "cte_map": {"map": []},
        "select_list": select_list,
        "from_table": from_table or {"type": "EMPTY"},
        "aggregate_handling": "STANDARD_HANDLING",
    }
    tree = json.dumps({"error": False, "statements": [{"node": node}]})
    ((text,),) = connection.execute("SELECT json_deserialize_sql($1)", [tree]).fetchall()
    return str(text)


def column(name: str) -> Node:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": [name]}


def arguments_of(function: Node) -> list[Node]:
    return [argument["expression"] for argument in function.get("arguments", ())]


def conjuncts_of(expression: Node | None) -> list[Node]:
    if expression is None:
        return []
    if expression["type"] == "CONJUNCTION_AND":
        return [conjunct for child in expression["children"] for conjunct in conjuncts_of(child)]
    return [expression]


def expressions_in(tree: Any) -> Iterator[Node]:
    """Give every expression at any depth."""
    pending = [tree]
    while pending:
        part = pending.pop()
        if isinstance(part, dict) and "class" in part:
            yield part
        children = part.values() if isinstance(part, dict) else part
        pending += [child for child in reversed(children) if isinstance(child, dict | list)]


def rewritten(tree: Any, replacement: Callable[[Node], Node | None]) -> Any:
    """Copy a tree, with each outermost expression replaced for which the function gives one."""
    if isinstance(tree, list):
        return [rewritten(child, replacement) for child in tree]
    if not isinstance(tree, dict):
        return tree
    replaced = replacement(tree) if "class" in tree else None
    return replaced or {key: rewritten(child, replacement) for key, child in tree.items()}


def normalised(tree: Any) -> Any:
    """Copy an expression, without its alias and its place in the text. The aliases within it name things, and stay."""

    def without_locations(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: without_locations(child) for key, child in part.items() if key not in _INCIDENTAL[1:]}
        return list(map(without_locations, part)) if isinstance(part, list) else part

    return without_locations(tree) | {"alias": ""}
