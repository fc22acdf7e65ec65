"""Spark at its best on one machine."""

import os

from pyspark.sql import SparkSession

CORES = len(os.sched_getaffinity(0))


def session(partitions_a_core: int = 1) -> SparkSession:
    settings = {
        "spark.master": f"local[{CORES}]",
        "spark.driver.memory": "8g",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": CORES * partitions_a_core,
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.files.maxPartitionBytes": "1g",
        "spark.sql.join.preferSortMergeJoin": "false",
        "spark.shuffle.compress": "false",
        "spark.shuffle.spill.compress": "false",
        "spark.python.worker.memory": "2g",
        "spark.hadoop.dfs.replication": 1,
    }
    return SparkSession.builder.config(map=settings).getOrCreate()
