"""spark.py rdd|dataframe|sort INPUT OUT: word count in two forms, and a sort of 100-byte records."""

import os
import sys
from operator import add

from pyspark.sql import DataFrame, SparkSession, functions

form, source, output = sys.argv[1:]
cores = len(os.sched_getaffinity(0))
settings = {
    "spark.master": f"local[{cores}]",
    "spark.driver.memory": "8g",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": cores * (4 if form == "sort" else 1),
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.files.maxPartitionBytes": "1g",
    "spark.shuffle.compress": "false",
    "spark.shuffle.spill.compress": "false",
    "spark.python.worker.memory": "2g",
    "spark.hadoop.dfs.replication": 1,
}
spark = SparkSession.builder.config(map=settings).getOrCreate()

if form == "rdd":
    pairs = spark.sparkContext.textFile(source).flatMap(lambda line: [(word, 1) for word in line.split()])
    pairs.reduceByKey(add, cores).map(lambda pair: f"{pair[0]}\t{pair[1]}").saveAsTextFile(output)
elif form == "dataframe":
    words = spark.read.text(source).select(functions.explode(functions.split("value", " ")).alias("word"))
    words.groupBy("word").count().where("word <> ''").write.csv(output, sep="\t")
else:
    # Through the JVM's own handles, so that no record passes through Python. Each gets a line feed after it.
    records = spark.sparkContext._jsc.binaryRecords(source, 100).rdd()
    table = spark._jsparkSession.createDataset(records, spark._jvm.org.apache.spark.sql.Encoders.BINARY()).toDF()
    DataFrame(table, spark).orderBy("value").selectExpr("cast(value as string)").write.text(output)
