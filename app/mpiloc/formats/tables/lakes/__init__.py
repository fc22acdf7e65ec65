"""Tables whose log says which Parquet files hold their rows. The formats' own libraries read the logs.

delta, iceberg   have their library list one `snapshot`
format           locates and reads its files, without the rows that `deletes` marks
columns          finds the table's columns in a file that is older than their names
"""
