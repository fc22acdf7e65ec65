"""`mpiloc.scan`: each rank's share of an input as batches, for code that is no job.

scanning    checks the arguments; `planning` then finds a rank's splits, and `balancing` evens the ranks' rows out
batching    shuffles, reads ahead and cuts; `share` is what the user gets
"""
