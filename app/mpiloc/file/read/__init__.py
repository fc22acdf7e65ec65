"""Reads through a view: independent ones by data sieving, and collective ones in two phases."""
