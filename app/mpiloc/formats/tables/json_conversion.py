"""Turns decoded JSON into values for Arrow, and says which key does not fit its type, and why."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pyarrow as pa

from mpiloc.formats.tables.json_objects import Integer, Members, Real, as_json
from mpiloc.formats.tables.text_records import ConversionError

Convert = Callable[[Any], Any]

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


class Converter:
    """For one column.

    If its type `is_given` by the user, text takes any value, a number may be in quotes, and a struct picks its keys.
    """

    def __init__(self, column: str, kind: pa.DataType, *, is_given: bool) -> None:
        self._column = column
        self._is_given = is_given
        self.convert = self._for_type(kind, column)

    def _for_type(self, kind: pa.DataType, path: str) -> Convert:
        by_json_type = self._conversions(kind, path)

        def convert(value: Any) -> Any:
            if conversion := by_json_type.get(type(value)):
                return conversion(value)
            if value is None:
                return None
            origin = "" if self._is_given else ", which a sample of the input has there"
            raise ConversionError(
                f"{as_json(value)!a:.80} in the column {path!r} does not fit {kind!s:.80}{origin}; {self._advice}"
            )

        return convert

    def _conversions(self, kind: pa.DataType, path: str) -> dict[type, Convert]:
        """Give a conversion for each type of decoded value that fits."""
        if pa.types.is_struct(kind):
            return {Members: self._for_struct(kind, path)}
        if pa.types.is_map(kind):
            entry = self._for_type(kind.item_type, f"{path}.*")
            return {Members: lambda members: [(checked_text(key, path), entry(value)) for key, value in members]}
        if isinstance(kind, _LIST_TYPES):
            item = self._for_type(kind.value_type, f"{path}[]")
            return {list: lambda values: list(map(item, values))}
        if pa.types.is_boolean(kind):
            return {bool: bool}
        quoted = (str,) if self._is_given else ()
        if pa.types.is_integer(kind) or pa.types.is_duration(kind):
            return dict.fromkeys((Integer, *quoted), int)
        if pa.types.is_floating(kind):
            return dict.fromkeys((Integer, Real, *quoted), lambda number: self._float(number, path))
        if pa.types.is_decimal(kind):
            return dict.fromkeys((Integer, Real, str), Decimal)
        if pa.types.is_null(kind):
            return {}
        takes_all = self._is_given and (kind in _TEXT_TYPES or pa.types.is_dictionary(kind))
        others = (Integer, Real, bool, list, Members) if takes_all else ()
        conversions: dict[type, Convert] = dict.fromkeys(others, lambda value: checked_text(as_json(value), path))
        return conversions | {str: lambda text: checked_text(text, path)}

    def _for_struct(self, kind: pa.StructType, path: str) -> Convert:
        fields = {field.name: self._for_type(field.type, f"{path}.{field.name}") for field in kind}

        def convert(members: Members) -> dict[str, Any]:
            converted = {}
            for key, value in members:
                if key in converted:
                    raise ConversionError(f"the key {key!r} comes twice in the column {path!r}")
                if key in fields:
                    converted[key] = fields[key](value)
                elif not self._is_given:
                    key = checked_text(key, path)
                    raise ConversionError(
                        f"the key {key!r} in the column {path!r} was not in the sample; {self._advice}"
                    )
            return converted

        return convert

    def _float(self, number: str, path: str) -> float:
        value = float(number)
        if math.isinf(value) and not number.endswith("Infinity"):
            raise ConversionError(f"{number:.80} in the column {path!r} is too large for a float; {self._advice}")
        if abs(value) >= 2**53 and type(number) is Integer and abs(int(number)) > 2**53 and not self._is_given:
            advice = f"schema={{{self._column!r}: ...}} sets a type such as uint64 or a decimal"
            raise ConversionError(f"{number} in the column {path!r} would lose digits as a float; {advice}")
        return value

    @property
    def _advice(self) -> str:
        return f'schema={{{self._column!r}: ...}} sets its type, where "string" takes any value, and columns= omits it'


def checked_text(text: str, path: str) -> str:
    """Raise ConversionError for a surrogate, which stands for a byte that was not UTF-8, or was an escape."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        culprit = text[error.start]
        if "\udc80" <= culprit <= "\udcff":
            advice = 'name the file\'s encoding, as in encoding="cp1252"'
            raise ConversionError(f"it is not UTF-8 in the column {path!r}; {advice}") from None
        raise ConversionError(
            f"the column {path!r} has {culprit!a}, which is half of a surrogate pair, and no text"
        ) from None
    return text
