"""Comma-separated values and their kin."""
