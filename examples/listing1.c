/* Asks where a file's blocks are stored, as Listing 1 of Rivadeneira et al. (HiPC 2020) does.
 *
 *   mpicc $(mpiloc config --cflags) listing1.c $(mpiloc config --libs) -o listing1
 *   mpiexec -n 2 ./listing1 hdfs:///data/corpus.txt
 */
#include <mpiloc.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, blocksize, replication;
    char ***nodes;
    MPI_File file;
    MPI_Info hints;
    MPI_Offset size;

    if (argc != 2) return fputs("usage: listing1 FILE\n", stderr), 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "hdfs_set_locality", "1");
    MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_RDONLY, hints, &file);
    MPI_Info_free(&hints);
    MPI_File_get_size(file, &size);
    MPIX_File_get_blocksize(file, &blocksize);
    MPIX_File_get_locality(file, 0, size, &nodes, &replication);
    MPI_File_close(&file);

    int is_known = nodes != NULL;
    if (rank == 0 && !is_known) fputs("This file system cannot tell where its data lies.\n", stderr);
    if (rank == 0 && is_known) {
        printf("block size %d, replication %d\n", blocksize, replication);
        /* The list ends with NULL, since the size does not tell the number of blocks: some may be short. */
        for (int block = 0; nodes[block]; block++) {
            for (int replica = 0; replica < replication; replica++) {
                const char *host = nodes[block][replica];
                if (*host) printf("BLOCK:%d stored in the node :: %s\n", block, host);
                else printf("BLOCK:%d lacks a replica\n", block);
            }
        }
    }
    MPIX_File_free_locality(&nodes);
    MPI_Finalize();
    return !is_known;
}
