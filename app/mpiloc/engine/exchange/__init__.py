"""Brings each row to the rank that owns its partition."""
