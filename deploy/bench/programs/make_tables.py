"""make_tables.py SCALE FOLDER: writes TPC-H's tables unless they are there, and prints each one's path and size."""

import json
import subprocess
import sys
from itertools import islice
from pathlib import Path

scale, folder = sys.argv[1], Path(sys.argv[2])
CSV_ROWS = int(4_000_000 * float(scale))
paths = {
    name: folder / f"tpch-{scale}-{name}"
    for name in ("lineitem.parquet", "orders.parquet", "supplier.parquet", "lineitem.csv")
}
summary = folder / f"tpch-{scale}.json"

if not summary.exists():
    for name, path in paths.items():
        table, form = name.split(".")
        command = ["tpchgen-cli", form, "--scale-factor", scale, "--tables", table, "--stdout"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as maker, path.open("wb") as file:
            assert maker.stdout is not None
            file.writelines(islice(maker.stdout, 1 + CSV_ROWS if form == "csv" else None))
    summary.write_text(json.dumps({name: [str(path), path.stat().st_size] for name, path in paths.items()}))
print(summary.read_text())
