"""python -m tests.released.record CHECKOUT: has the release in that checkout write what later ones must still serve."""

import json
import lzma
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from deploy.testbed import use_own_project
from tests.released import BOOK, VOLUMES, examples_in, make_targets, tar_on_volumes
from tests.support import PROGRAMS

WRITE = """
mpiloc copy book.txt hdfs:///released/book.txt --block-size 4096 --replication 2
mpiloc wordcount hdfs:///released/book.txt -o hdfs:///released/counts --replication 2 --report report.json
mpiexec python /opt/mpiloc/examples/tiled_array.py hdfs:///released/grid
hdfs dfs -setrep 2 /released
mpiloc teragen 100 -o lustre:///released/rows
mpiexec python -c 'from mpiloc import *
counts = Job(map=lambda line: [(word, 1) for word in line.split()], reduce=SUM).run(lines("book.txt"))
for sink in (tsv, jsonl, to_parquet): Job().run(counts, sink(f"output/{sink.__name__}"))'
python interface.py >interface.json
"""


def record(checkout):
    def make(*arguments):
        subprocess.run(["make", *arguments], cwd=checkout, check=True)

    commit = subprocess.check_output(["git", "rev-parse", "--short=7", "HEAD"], cwd=checkout, text=True).strip()
    use_own_project("record")
    folder, work = Path(__file__).with_name(commit), Path(os.environ["WORK_DIR"])
    folder.mkdir(exist_ok=True)
    work.mkdir(parents=True)
    (work / "book.txt").write_text(BOOK)
    shutil.copy(PROGRAMS / "interface.py", work)
    try:
        make("up", "NODES=2")
        make("run", f"CMD=set -e{WRITE}")
        make("down")
        (folder / "volumes.tar.xz").write_bytes(lzma.compress(tar_on_volumes("mpiloc-record", "--create", *VOLUMES)))
        # An archive keeps the files' times, by which a job's parts are told from other files.
        with tarfile.open(folder / "output.tar.xz", "w:xz") as archive:
            archive.add(work / "output", "output", filter=lambda entry: entry.replace(uname="", gname=""))
        shutil.copyfile(work / "report.json", folder / "report.json")
        write_interface(json.loads((work / "interface.json").read_text()), checkout, folder)
    finally:
        make("clean")
        shutil.rmtree(work)
    (folder / "examples.md").write_text("\n".join(f"```{kind}\n{code}```\n" for kind, code in examples_in(checkout)))


def write_interface(interface, checkout, folder):
    """Of a class's members, only those count that the manual names."""
    manual = "".join(page.read_text() for page in checkout.glob("docs/*.md"))
    entries = [
        f"{json.dumps(name)}: {json.dumps(words)}"
        for name, words in (interface | make_targets(checkout)).items()
        if "." not in name or re.search(rf"[`.]{name.partition('.')[2]}[`(]", manual)
    ]
    (folder / "interface.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
