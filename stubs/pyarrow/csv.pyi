from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

class ReadOptions:
    def __init__(
        self, use_threads: bool = True, *, block_size: int | None = None, column_names: Sequence[str] | None = None
    ) -> None: ...

class ParseOptions:
    def __init__(self, delimiter: str = ",", **options: Any) -> None: ...

class ConvertOptions:
    def __init__(self, *, column_types: Mapping[str, pa.DataType] | None = None, **options: Any) -> None: ...

def read_csv(
    input_file: pa.Buffer, read_options: ReadOptions, parse_options: ParseOptions, convert_options: ConvertOptions
) -> pa.Table: ...
def open_csv(
    input_file: object, read_options: ReadOptions, parse_options: ParseOptions, convert_options: ConvertOptions
) -> pa.RecordBatchReader: ...
