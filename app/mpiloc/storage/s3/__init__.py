"""S3 as an input, through pyarrow."""
