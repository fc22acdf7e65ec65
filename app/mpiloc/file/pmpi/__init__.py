"""libmpiloc: the C entry points in `src`, and the Python that they call. Only `calls` and its helpers start MPI."""
