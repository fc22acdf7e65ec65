"""Finished map work, kept so that a later run of the same job, on any ranks, redoes only the rest.

A rank writes the rows that leave its map into `.rows` files. Now and then, between two splits, it adds a `.state` file:
what its combiner holds, with the ranges that it has mapped, its counters and the names of its `.rows` files so far. A
state and those files are the whole output of those ranges, and replace the rank's earlier states. The rows are not yet
partitioned, so any number of ranks can take them up.
"""
