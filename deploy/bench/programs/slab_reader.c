/* slab_reader URL: rank i of n reads the i-th n-th of a file of counters, and knows nothing of its blocks. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

enum { REQUEST = 1 << 17 };

static int64_t counters[REQUEST];

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_File file;
    MPI_Offset size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_File_get_size(file, &size);
    double began = MPI_Wtime();
    int64_t end = size / 8 * (rank + 1) / ranks;
    for (int64_t first = size / 8 * rank / ranks; first < end; first += REQUEST) {
        int count = end - first < REQUEST ? end - first : REQUEST;
        MPI_File_read_at(file, 8 * first, counters, count, MPI_INT64_T, MPI_STATUS_IGNORE);
        if (counters[0] != first || counters[count - 1] != first + count - 1) {
            fprintf(stderr, "wrong bytes at %lld\n", (long long)(8 * first));
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    /* It waits for the slowest rank. */
    MPI_File_close(&file);
    if (rank == 0) printf("{\"seconds\": %f}\n", MPI_Wtime() - began);
    return MPI_Finalize();
}
