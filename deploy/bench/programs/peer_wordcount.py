"""duckdb_wordcount.py FILE OUT"""

import sys

import duckdb

duckdb.connect(config={"preserve_insertion_order": False}).execute(
    """
    COPY (
        SELECT word, count(*) FROM (
            SELECT unnest(string_split(line, ' ')) AS word
            FROM read_csv($1, columns = {line: VARCHAR}, sep = ',', quote = '', escape = '', auto_detect = false)
        )
        GROUP BY word HAVING word <> ''
    ) TO $2 (FORMAT csv, DELIMITER '\t', HEADER false)
    """,
    sys.argv[1:],
)
