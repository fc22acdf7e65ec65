"""Parquet files as one table."""
