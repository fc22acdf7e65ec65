"""`Array.take` without `pyarrow.compute`, whose import takes each rank longer than a small shuffle."""

from collections.abc import Callable

import _mpiloc_native as native
import pyarrow as pa

from mpiloc.kernels.columns import as_column, binary_array, fixed_width_array, fixed_width_bytes

Take = Callable[[pa.Array], pa.Array]


def taker(*parts: pa.Array) -> Take:
    """Give the `take` of the column that the parts would make if joined. It takes int32 rows.

    Parts of a fixed width stay as they are, which spares a copy and its fresh pages.
    """
    kind = parts[0].type
    if isinstance(kind, pa.BaseExtensionType):
        take_storage = taker(*(part.storage for part in parts))
        return lambda rows: pa.ExtensionArray.from_storage(kind, take_storage(rows))
    no_nulls = not any(part.null_count for part in parts)
    if no_nulls and (kind in (pa.int64(), pa.float64()) or (pa.types.is_fixed_size_binary(kind) and kind.byte_width)):
        spread = native.SpreadColumn([fixed_width_bytes(part) for part in parts if len(part)], kind.byte_width)
        return lambda rows: fixed_width_array(kind, spread.take(fixed_width_bytes(rows)))
    whole = pa.concat_arrays(parts) if len(parts) > 1 else parts[0]
    if no_nulls and kind in (pa.binary(), pa.string()):
        column = as_column(whole)
        return lambda rows: binary_array(native.take_binary(column, fixed_width_bytes(rows))).view(kind)
    take: Take = whole.take
    return take
