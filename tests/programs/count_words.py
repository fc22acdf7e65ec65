"""count_words.py DIRECTORY: stores each question's texts there, and counts their words."""

import sys

from resident import WORLD, serve

import mpiloc
from mpiloc.apps.wordcount import WORDCOUNT
from mpiloc.storage import Location, find_files

base = Location.parse(sys.argv[1])


def store(texts):
    base.fs.remove((base / "in").path)
    for number, text in enumerate(texts):
        with mpiloc.open(str(base / f"in/{number}"), "wb", block_size=512, replication=2) as file:
            file.write(bytes.fromhex(text))


def answer(question):
    WORLD.from_root(lambda: store(question["texts"]))
    source = getattr(mpiloc, question["format"])(str(base / "in"))
    report = WORDCOUNT.run(source, mpiloc.tsv(str(base / "out")), overwrite=True, progress=False, **question["options"])
    rows = b""
    for entry in find_files(base / "out") if WORLD.rank == 0 else ():
        with mpiloc.open(base.origin + entry.path) as part:
            rows += part.read()
    return {
        "rows": rows.hex(),
        "input_bytes": report.input_bytes,
        "read_bytes": report.local_bytes + report.remote_bytes,
    }


serve(answer)
