"""What a job reads: files, the rows of earlier jobs, and joins of those."""
