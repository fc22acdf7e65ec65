"""Columns whose names differ only in case from file to file, as they do when Hive and Spark both write to a table."""

from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa


def usual_spellings(name_lists: Iterable[Iterable[str]], preferred: Collection[str] = ()) -> dict[str, str]:
    """Map a column's other spellings to the preferred one, or else to the first.

    Names that stand together in one list are different columns, everywhere.
    """
    spellings: dict[str, dict[str, None]] = {}
    distinct = set[str]()
    for names in dict.fromkeys(map(tuple, name_lists)):
        own: dict[str, str] = {}
        for name in names:
            folded = name.casefold()
            spellings.setdefault(folded, {})[name] = None
            if own.setdefault(folded, name) != name:
                distinct.add(folded)
    usual: dict[str, str] = {}
    for folded, found in spellings.items():
        if len(found) > 1 and folded not in distinct:
            chosen = min(found, key=lambda name: name not in preferred)
            usual |= {name: chosen for name in found if name != chosen}
    return usual


def respelled_schemas(schemas: Sequence[pa.Schema], named: Collection[str]) -> tuple[list[pa.Schema], dict[str, str]]:
    """Give the schemas with their usual spellings, and those."""
    spellings = usual_spellings((schema.names for schema in schemas), named)
    if spellings:
        schemas = [pa.schema(at.with_name(spellings.get(at.name, at.name)) for at in schema) for schema in schemas]
    return list(schemas), spellings
