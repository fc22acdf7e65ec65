"""mpi4py's interface: its methods, its buffers and its requests."""
