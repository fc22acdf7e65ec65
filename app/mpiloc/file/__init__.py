"""The MPI-IO connector. Importing its modules starts MPI."""
