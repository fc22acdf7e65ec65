"""HDFS without a JVM: hdfs-native for names and bytes, WebHDFS for block locations, and replica files."""
