"""Serves a program's POSIX calls on `hdfs:` names, in a process beside it. Nothing here knows of MPI.

src/posix sends each call to `server`, and `calls` answers it. `names` and `directories` work on HDFS itself.
`open_files` knows what the program has open, `copies` holds those files' bytes, and `descriptors` makes what it gets.
"""
