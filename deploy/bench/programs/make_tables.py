"""make_tables.py SCALE FOLDER: writes TPC-H's tables unless they are there, and prints each one's path and size."""

import json
import subprocess
import sys
from itertools import islice
from pathlib import Path

scale = sys.argv[1]
folder = Path(sys.argv[2]) / f"tpch-{scale}"
CSV_ROWS = int(4_000_000 * float(scale))
summary = folder.with_name(f"{folder.name}-tables.json")

if not summary.exists():
    subprocess.run(["tpchgen-cli", "parquet", "--scale-factor", scale, "--output-dir", folder], check=True)
    command = ["tpchgen-cli", "csv", "--scale-factor", scale, "--tables", "lineitem", "--stdout"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as maker, (folder / "lineitem.csv").open("wb") as file:
        assert maker.stdout is not None
        file.writelines(islice(maker.stdout, 1 + CSV_ROWS))
    summary.write_text(json.dumps({path.name: [str(path), path.stat().st_size] for path in folder.iterdir()}))
print(summary.read_text())
