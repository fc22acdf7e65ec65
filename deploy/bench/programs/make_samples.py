"""make_samples.py PATH BYTES: writes a seeded table of numbers unless it is there. Prints its size and its answers."""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

FEATURES = 60
GROUP_ROWS = 16_384
ROW_BYTES = 16 + 4 * FEATURES

path = Path(sys.argv[1])
groups = max(8, int(sys.argv[2]) // (ROW_BYTES * GROUP_ROWS))
rows = groups * GROUP_ROWS
if not path.exists():
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(1)
    schema = pa.schema({"a": pa.int64(), "b": pa.float64(), "features": pa.list_(pa.float32())})
    with parquet.ParquetWriter(path.with_suffix(".unfinished"), schema, use_dictionary=False) as writer:
        for start in range(0, rows, GROUP_ROWS):
            offsets = np.arange(GROUP_ROWS + 1, dtype=np.int32) * FEATURES
            features = pa.ListArray.from_arrays(offsets, random.random(GROUP_ROWS * FEATURES, np.float32))
            writer.write_batch(
                pa.record_batch([np.arange(start, start + GROUP_ROWS), np.ones(GROUP_ROWS), features], schema)
            )
    path.with_suffix(".unfinished").rename(path)
print(json.dumps([path.stat().st_size, {"rows": str(rows), "a": str(rows * (rows - 1) // 2)}]))
