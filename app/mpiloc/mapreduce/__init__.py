"""`Job`: users' functions on pairs, with their native combiner and sort. What has named columns is left to `sql`."""
