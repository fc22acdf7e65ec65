"""spark_tables.py WAREHOUSE ANSWERS: writes the tables of spark_tables.tar.xz, and the rows that Spark reads there.

It needs PySpark 4.1, with delta-spark and iceberg-spark-runtime on its class path.
"""

import sys

from pyspark.sql import SparkSession

warehouse, answers = sys.argv[1:]
settings = {
    "spark.master": "local[1]",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": 1,
    "spark.databricks.delta.snapshotPartitions": 1,
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,"
    "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.lake.type": "hadoop",
    "spark.sql.catalog.lake.warehouse": warehouse,
}
spark = SparkSession.builder.config(map=settings).getOrCreate()

COLUMNS = """id int, region string, day date, a string, b string, price decimal(9, 2), moment timestamp,
    point struct<x: int, y: int>, items array<struct<n: int>>, tags map<string, int>"""
ROWS = """select int(id), element_at(array('north', 'a b/c%20=é', null), int(id % 3) + 1),
    date '2031-01-01' + int(id % 2), 'a' || id, 'b' || id, cast(id / 4 as decimal(9, 2)),
    timestamp '9999-12-31 01:02:03.000004', if(id % 5 = 0, null, named_struct('x', int(id), 'y', -int(id))),
    array(named_struct('n', int(id))), map('k', int(id)) from range({}, {})"""


def answer(name, rows):
    spark.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
    rows.coalesce(1).write.parquet(f"{answers}/{name}")
    spark.conf.unset("spark.sql.parquet.outputTimestampType")


def change(name, table, *, renames, also=()):
    spark.sql(f"insert into {table} {ROWS.format(0, 60)}")
    statements = [f"insert into {table} {ROWS.format(60, 90)}"]
    statements += [f"delete from {table} where id % 7 = 0", f"update {table} set a = 'new' where id % 11 = 0"]
    if renames:
        swaps = [("a", "c"), ("b", "a"), ("c", "b"), ("point.x", "z"), ("point.y", "x"), ("point.z", "y")]
        swaps += [("items.element.n", "m"), ("region", "area")]
        statements += [f"alter table {table} rename column {old} to {new}" for old, new in swaps]
        statements += [f"alter table {table} drop column price", f"alter table {table} add column price decimal(9, 2)"]
    statements += [f"alter table {table} add column note string", f"alter table {table} add column point.w int"]
    statements += [each.format(table) for each in also]
    statements += [f"insert into {table} (id, day, note) values (100, date '2031-02-03', 'late')"]
    for statement in [*statements, f"delete from {table} where id in (1, 61)"]:
        spark.sql(statement)
    answer(name, spark.table(table))


def delta(name, properties, **changes):
    table = f"delta.`{warehouse}/{name}`"
    listed = ", ".join(f"'delta.{key}' = '{value}'" for key, value in (properties | {"checkpointInterval": 5}).items())
    spark.sql(f"create table {table} ({COLUMNS}) using delta partitioned by (region, day) tblproperties ({listed})")
    change(name, table, **changes)
    answer(f"{name}_first", spark.sql(f"select * from {table} version as of 1"))


def iceberg(name, version):
    table = f"lake.{name}"
    modes = ", ".join(f"'write.{verb}.mode' = 'merge-on-read'" for verb in ("delete", "update"))
    properties = f"'format-version' = '{version}', {modes}"
    spark.sql(f"create table {table} ({COLUMNS}) using iceberg partitioned by (region) tblproperties ({properties})")
    also = ["alter table {} alter column id type bigint", "alter table {} replace partition field region with day(day)"]
    change(name, table, renames=True, also=also)
    (first,) = spark.sql(f"select snapshot_id from {table}.snapshots order by committed_at").first()
    answer(f"{name}_first", spark.sql(f"select * from {table} version as of {first}"))


delta("delta_vectors", {"enableDeletionVectors": "true"}, renames=False)
delta("delta_names", {"enableDeletionVectors": "true", "columnMapping.mode": "name"}, renames=True)
delta("delta_ids", {"columnMapping.mode": "id"}, renames=True)
iceberg("iceberg_2", 2)
iceberg("iceberg_3", 3)
spark.sql(f"create table delta.`{warehouse}/delta_variant` using delta as select parse_json('1') as value")

rows = spark.sql(ROWS.format(0, 90)).toDF(*spark.createDataFrame([], COLUMNS).columns)
rows.write.orc(f"{warehouse}/orc_far_times")
rows = rows.withColumn("moment", rows.day.cast("timestamp"))
rows.write.partitionBy("region").orc(f"{warehouse}/orc")
answer("orc", spark.read.orc(f"{warehouse}/orc"))
spark.sql("select date '0001-01-01' as day").write.orc(f"{warehouse}/orc_julian")
