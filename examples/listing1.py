"""Listing 1 of Rivadeneira et al. (HiPC 2020): ask where a file's blocks are stored.

mpiexec -n 2 python listing1.py hdfs:///data/corpus.txt
"""

import sys

from mpi4py import MPI

import mpiloc

comm = MPI.COMM_WORLD
info = MPI.Info.Create({"hdfs_set_locality": "1"})
fh = mpiloc.File.Open(comm, sys.argv[1], MPI.MODE_RDONLY, info)
blocksize = fh.Get_blocksize()
nodes, replication = fh.Get_locality(0, fh.Get_size())
fh.Close()

if blocksize < 0 or nodes is None:
    sys.exit("This file system cannot tell where its data lies.")
if comm.rank == 0:
    print(f"block size {blocksize}, replication {replication}")
    for block, hosts in enumerate(nodes):
        for host in hosts:
            print(f"BLOCK:{block} stored in the node :: {host}")
