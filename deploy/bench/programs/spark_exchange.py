"""spark_exchange.py FOLDER: mpiloc must read what Spark writes there, and Spark what mpiloc writes.

Any difference fails.
"""

import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
from spark_session import session

from mpiloc import Job, Result, csv, json_lines, lines, parquet, to_csv, to_parquet, to_text
from mpiloc.formats.base import Format

TEXTS = ['say "hi", \\ and\nso on', "C:\\temp", "süd", None]
REGIONS = ["a/b=c", "süd 1%", None]
ROWS = [
    {
        "id": number,
        "text": TEXTS[number % 4],
        "price": Decimal(number).scaleb(-2),
        "day": date(2031, 12, 1 + number % 28),
        "moment": datetime(9999 if number % 2 else 1970, 12, 30, 1, 2, 3, tzinfo=UTC),
        "region": REGIONS[number % 3],
    }
    for number in range(30_000)
]
FIELDS = "id long, text string, price decimal(10, 2), day date, moment timestamp, region string"
TYPES = {"price": pa.decimal128(10, 2), "day": pa.date32(), "moment": pa.timestamp("us", "UTC")}
CODECS = ("none", "deflate", "snappy", "lz4", "gzip", "bzip2")
folder = sys.argv[1]
spark = session()
spark.conf.set("spark.sql.session.timeZone", "UTC")


def check(what: str, found: list[Any], expected: list[Any]) -> None:
    """Parquet's INT96, and Spark's rows in Python, have no zone."""
    if isinstance(expected[0], dict):
        found = sorted(
            ({**row, "moment": row["moment"].replace(tzinfo=UTC)} for row in found), key=lambda row: row["id"]
        )
    if found != expected:
        pairs = (pair for pair in zip(found, expected, strict=False) if pair[0] != pair[1])
        sys.exit(f"{what} differs: {next(pairs, len(found))}")


def read(source: Format) -> list[Any]:
    return list(Job(map=lambda record: [record]).run(source, split_size="100KiB", progress=False))


frame = spark.createDataFrame([tuple(row.values()) for row in ROWS], FIELDS).cache()
numbers = sorted(str(row["id"]) * 9 for row in ROWS)
frame.write.partitionBy("region").parquet(f"{folder}/parquet")
check("Spark's Parquet", read(parquet(f"{folder}/parquet")), ROWS)
for codec in CODECS:
    writer = frame.write.partitionBy("region").option("compression", codec)
    writer.csv(f"{folder}/csv-{codec}", header=True)
    check(f"Spark's CSV ({codec})", read(csv(f"{folder}/csv-{codec}", schema=TYPES, escape="\\")), ROWS)
    writer.json(f"{folder}/json-{codec}")
    check(f"Spark's JSON ({codec})", read(json_lines(f"{folder}/json-{codec}", schema=TYPES)), ROWS)
    frame.selectExpr("repeat(string(id), 9)").write.text(f"{folder}/text-{codec}", compression=codec)
    check(f"Spark's text ({codec})", sorted(read(lines(f"{folder}/text-{codec}"))), numbers)

Job().run(Result.of(ROWS), to_parquet(f"{folder}/our-parquet", partition_by="region"), progress=False)
Job().run(Result.of(ROWS), to_csv(f"{folder}/our-csv", partition_by="region"), progress=False)
Job().run(Result.of(numbers), to_text(f"{folder}/our-text"), progress=False)
check("Our Parquet", [row.asDict() for row in spark.read.parquet(f"{folder}/our-parquet").collect()], ROWS)
table = spark.read.csv(f"{folder}/our-csv", FIELDS, header=True, multiLine=True, escape='"')
check("Our CSV", [row.asDict() for row in table.collect()], ROWS)
check("Our text", sorted(row.value for row in spark.read.text(f"{folder}/our-text").collect()), numbers)
