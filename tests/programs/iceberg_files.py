"""Lets pyiceberg write to HDFS without a JVM."""

from pyiceberg.io.pyarrow import PyArrowFileIO

import mpiloc


class Files(PyArrowFileIO):
    def _initialize_hdfs_fs(self, scheme, netloc):
        return mpiloc.filesystem()
