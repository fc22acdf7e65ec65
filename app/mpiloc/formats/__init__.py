"""Turns splits into Arrow batches. Nothing here is collective."""
