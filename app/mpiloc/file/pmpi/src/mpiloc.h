/* Where an MPI file's blocks lie. Compile with `mpiloc config --cflags`, and link with `mpiloc config --libs`.
 *
 * No call is collective. Each returns MPI_SUCCESS, or else calls the file's error handler and returns an error code.
 * Hosts are spelled as MPI_Get_processor_name spells them.
 */
#ifndef MPILOC_H
#define MPILOC_H

#ifndef MPILOC_BUILDING
#include <mpi.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* HDFS's block size, or -1 for any other file. MPI_ERR_CONVERSION if it exceeds an int. */
int MPIX_File_get_blocksize(MPI_File fh, int *blocksize);

/* (*nodes)[b][r] is the host of replica r of the b-th block that overlaps the bytes from start up to end.
 *
 * Each block has at least *replication names, and "" stands for a missing replica. Both levels end with NULL.
 * Where the locations are unknown, *nodes is NULL and *replication is 0. MPI_ERR_ARG for a range that runs backward.
 */
int MPIX_File_get_locality(MPI_File fh, MPI_Offset start, MPI_Offset end, char ****nodes, int *replication);

/* Frees that result, and sets *nodes to NULL. */
int MPIX_File_free_locality(char ****nodes);

typedef struct {
    MPI_Offset offset, length;
    /* The hosts that hold a replica; NULL follows the last. */
    int host_count;
    char **hosts;
} MPIX_File_range;

/* The same blocks with their places, since they need not be equally long. Where they are unknown, *blocks is NULL. */
int MPIX_File_get_blocks(MPI_File fh, MPI_Offset start, MPI_Offset end, MPIX_File_range **blocks, int *count);

/* This rank's share of the file, on its own host where that can be. Together the ranks get every record once.
 *
 * Records are record_size bytes long, and begin after header bytes: give 1 and 0 for plain bytes.
 * MPI_ERR_ARG if the file does not end with a whole record.
 */
int MPIX_File_get_splits(MPI_File fh, MPI_Offset record_size, MPI_Offset header, MPIX_File_range **splits, int *count);

/* Frees the result of either, and sets *ranges to NULL. */
int MPIX_File_free_ranges(MPIX_File_range **ranges);

#ifdef __cplusplus
}
#endif

#endif
