"""From datatypes to the extents of a file."""
