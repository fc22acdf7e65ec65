"""The MPI-IO connector. Importing its modules starts MPI.

A call comes in through `api` from Python, or through `pmpi` from any other language. `views` turns its datatypes into
extents, and `open_file` passes those to `read` or `write`.
"""
