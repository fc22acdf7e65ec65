/* mpiloc.h. Each result is one block from malloc. Files that are not on HDFS are answered without Python. */
#include "buffering.h"

#include <stdlib.h>

#include "mpi_library.h"

typedef word MPI_File;
typedef int64_t MPI_Offset;
#define MPILOC_BUILDING
#pragma GCC visibility push(default)
#include "mpiloc.h"
#pragma GCC visibility pop

/* The answers depend on the file's size, and so on what waits in its buffer. */
static int ask(const char *name, WORDS) { return call_unbuffered(name, false, a, b, c, d, e, f); }

static int refuse_argument(MPI_File fh) {
    int mpi_err_arg = is_open_mpi() || has_standard_abi() ? 13 : 12;
    next_call("PMPI_File_call_errhandler")(fh, mpi_err_arg, 0, 0, 0, 0);
    return mpi_err_arg;
}

int MPIX_File_get_blocksize(MPI_File fh, int *blocksize) {
    *blocksize = -1;
    return is_hdfs_file(fh) ? ask("File_get_blocksize", fh, (word)blocksize, 0, 0, 0, 0) : MPI_SUCCESS;
}

int MPIX_File_get_locality(MPI_File fh, MPI_Offset start, MPI_Offset end, char ****nodes, int *replication) {
    *nodes = NULL;
    *replication = 0;
    if (is_hdfs_file(fh)) return ask("File_get_locality", fh, start, end, (word)nodes, (word)replication, 0);
    return start < 0 || end < start ? refuse_argument(fh) : MPI_SUCCESS;
}

int MPIX_File_get_blocks(MPI_File fh, MPI_Offset start, MPI_Offset end, MPIX_File_range **blocks, int *count) {
    *blocks = NULL;
    *count = 0;
    if (is_hdfs_file(fh)) return ask("File_get_blocks", fh, start, end, (word)blocks, (word)count, 0);
    return start < 0 || end < start ? refuse_argument(fh) : MPI_SUCCESS;
}

static int even_split(MPI_File fh, MPI_Offset record_size, MPI_Offset header, MPIX_File_range **splits, int *count) {
    static char *no_hosts[] = {NULL};
    MPI_Offset size;
    word group = 0;
    int rank, ranks, code = next_call("PMPI_File_get_size")(fh, (word)&size, 0, 0, 0, 0);
    if (code != MPI_SUCCESS) return code;
    if (record_size < 1 || header < 0 || header > size || (size - header) % record_size) return refuse_argument(fh);
    next_call("PMPI_File_get_group")(fh, (word)&group, 0, 0, 0, 0);
    next_call("PMPI_Group_rank")(group, (word)&rank, 0, 0, 0, 0);
    next_call("PMPI_Group_size")(group, (word)&ranks, 0, 0, 0, 0);
    next_call("PMPI_Group_free")((word)&group, 0, 0, 0, 0, 0);
    __int128 records = (size - header) / record_size;
    MPI_Offset first = records * rank / ranks, last = records * (rank + 1) / ranks;
    if (!(*splits = malloc(sizeof **splits))) fail("out of memory");
    **splits = (MPIX_File_range){header + first * record_size, (last - first) * record_size, 0, no_hosts};
    *count = first < last;
    return MPI_SUCCESS;
}

int MPIX_File_get_splits(MPI_File fh, MPI_Offset record_size, MPI_Offset header, MPIX_File_range **splits, int *count) {
    *splits = NULL;
    *count = 0;
    if (!is_hdfs_file(fh)) return even_split(fh, record_size, header, splits, count);
    return ask("File_get_splits", fh, record_size, header, (word)splits, (word)count, 0);
}

int MPIX_File_free_locality(char ****nodes) {
    free(*nodes);
    *nodes = NULL;
    return MPI_SUCCESS;
}

int MPIX_File_free_ranges(MPIX_File_range **ranges) {
    free(*ranges);
    *ranges = NULL;
    return MPI_SUCCESS;
}
