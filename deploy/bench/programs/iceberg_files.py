"""Lets pyiceberg write to HDFS without a JVM."""

from typing import Any

from pyiceberg.io.pyarrow import PyArrowFileIO

import mpiloc


class Files(PyArrowFileIO):
    def _initialize_hdfs_fs(self, scheme: str, netloc: str | None) -> Any:
        return mpiloc.filesystem()
