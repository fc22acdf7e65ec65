"""Formats whose files together are one table, with named columns."""
