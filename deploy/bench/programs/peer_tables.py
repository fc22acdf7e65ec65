"""peer_tables.py DuckDB|ClickHouse|Spark QUERY LINEITEM OTHER OUT: the queries of tables.py.

The peers are told the types.
"""

import sys

peer, query, lineitem, other, output = sys.argv[1:]
SQL = {
    "few groups": """select l_returnflag, l_linestatus, sum(l_quantity) as quantity, avg(l_extendedprice) as price,
        max(l_discount) as discount, count(*) as n from lineitem group by l_returnflag, l_linestatus""",
    "many groups": """select l_partkey, l_suppkey, sum(l_quantity) as quantity, avg(l_extendedprice) as price,
        count(*) as n from lineitem group by l_partkey, l_suppkey""",
    "join": """select o_custkey, sum(l_extendedprice) as price
        from lineitem join other on l_orderkey = o_orderkey group by o_custkey""",
    "small join": """select s_nationkey, sum(l_extendedprice) as price
        from lineitem join other on l_suppkey = s_suppkey group by s_nationkey""",
}[query]
is_csv = query == "few groups"
types = {}
if is_csv:
    with open(lineitem) as file:  # noqa: PTH123 - importing pathlib would be charged to the peer
        types = dict.fromkeys(file.readline().strip().split(","), "string")
    types |= {"l_quantity": "bigint", "l_extendedprice": "double", "l_discount": "double"}
columns = ", ".join(f"{name} {kind}" for name, kind in types.items())

if peer == "DuckDB":
    import duckdb

    database = duckdb.connect(config={"preserve_insertion_order": False})
    settings = {"columns": types, "header": True, "auto_detect": False, "quotechar": '"'}
    (database.read_csv(lineitem, **settings) if is_csv else database.read_parquet(lineitem)).create_view("lineitem")
    if other:
        database.read_parquet(other).create_view("other")
    database.execute(f"copy ({SQL}) to $1 (format parquet)", [output])
elif peer == "ClickHouse":
    import chdb

    form = f"CSVWithNames, '{columns.replace('string', 'String')}'" if is_csv else "Parquet"
    views = f"lineitem as (select * from file({{lineitem:String}}, {form}))"
    views += ", other as (select * from file({other:String}, Parquet))" * bool(other)
    chdb.query(
        f"insert into function file({{output:String}}, Parquet) with {views} {SQL} "
        "settings output_format_parquet_compression_method = 'snappy'",
        params={"lineitem": lineitem, "other": other, "output": output},
    )
else:
    from spark_session import session

    spark = session()
    rows = (
        spark.read.csv(f"file://{lineitem}", columns, header=True)
        if is_csv
        else spark.read.parquet(f"file://{lineitem}")
    )
    rows.createTempView("lineitem")
    if other:
        spark.read.parquet(f"file://{other}").hint("shuffle_hash").createTempView("other")
    spark.sql(SQL).write.parquet(f"file://{output}")
