"""Sum a column of a Parquet file, each rank taking the row groups that lie on its own node.

mpiexec -n 8 python parquet_scan.py hdfs:///tables/trips.parquet fare
"""

import sys

import pyarrow.compute as pc
import pyarrow.parquet as pq
from mpi4py import MPI

import mpiloc

path, column = sys.argv[1:]
comm = MPI.COMM_WORLD

fh = mpiloc.File.Open(comm, path)
splits = fh.Get_splits()
fh.Close()

total = groups = 0
with mpiloc.open(path) as file:
    parquet = pq.ParquetFile(file)
    place = parquet.schema.names.index(column)
    for group in range(parquet.num_row_groups):
        chunk = parquet.metadata.row_group(group).column(place)
        middle = (chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size // 2
        if any(split.offset <= middle < split.end for split in splits):
            total += pc.sum(parquet.read_row_group(group, [column])[column], min_count=0).as_py()
            groups += 1

total = comm.allreduce(total)
groups = comm.allreduce(groups)
if comm.rank == 0:
    print(f"sum of {column} over {groups} row groups: {total}")
