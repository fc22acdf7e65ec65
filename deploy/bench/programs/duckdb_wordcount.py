"""duckdb_wordcount.py FILE OUT: the fastest form that we have found; docs/benchmarks.md lists the others."""

import sys

import duckdb

connection = duckdb.connect(config={"preserve_insertion_order": False})
lines = connection.read_csv(
    sys.argv[1], columns={"line": "VARCHAR"}, sep="\x01", quotechar="", escapechar="", header=False, auto_detect=False
)
words = lines.query("lines", "SELECT unnest(string_split(line, ' ')) AS word FROM lines")
counts = words.query("words", "SELECT word, count(*) FROM words GROUP BY word HAVING word <> ''")
counts.write_csv(sys.argv[2], sep="\t", header=False)
