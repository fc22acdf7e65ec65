"""peer_wordcount.py DuckDB|ClickHouse FILE OUT"""

import sys


def with_duckdb(source: str, output: str) -> None:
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
        [source, output],
    )


def with_clickhouse(source: str, output: str) -> None:
    import chdb

    chdb.query(
        """
        INSERT INTO FUNCTION file({output:String}, TSVRaw)
        SELECT arrayJoin(splitByChar(' ', line)) AS word, count()
        FROM file({source:String}, LineAsString)
        GROUP BY word HAVING word != ''
        SETTINGS input_format_parallel_parsing = 0
        """,
        params={"source": source, "output": output},
    )


{"DuckDB": with_duckdb, "ClickHouse": with_clickhouse}[sys.argv[1]](*sys.argv[2:])
