"""spark.py rdd|dataframe|sort INPUT OUT: word count in two forms, and a sort of 100-byte records."""

import sys
from operator import add

from pyspark.sql import DataFrame, functions
from spark_session import CORES, session

form, source, output = sys.argv[1:]
spark = session(4 if form == "sort" else 1)

if form == "rdd":
    pairs = spark.sparkContext.textFile(source).flatMap(lambda line: [(word, 1) for word in line.split()])
    pairs.reduceByKey(add, CORES).map(lambda pair: f"{pair[0]}\t{pair[1]}").saveAsTextFile(output)
elif form == "dataframe":
    words = spark.read.text(source).select(functions.explode(functions.split("value", " ")).alias("word"))
    words.groupBy("word").count().where("word <> ''").write.csv(output, sep="\t")
else:
    # Through the JVM's own handles, so that no record passes through Python. Each gets a line feed after it.
    records = spark.sparkContext._jsc.binaryRecords(source, 100).rdd()
    table = spark._jsparkSession.createDataset(records, spark._jvm.org.apache.spark.sql.Encoders.BINARY()).toDF()
    DataFrame(table, spark).orderBy("value").selectExpr("cast(value as string)").write.text(output)
