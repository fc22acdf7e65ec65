/* own_splits FILE: each rank reads its own splits of a file of 64-bit numbers, and rank 0 prints their sum. */
#include <mpiloc.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, count;
    long long own = 0, sum;
    MPI_File file;
    MPIX_File_range *ranges;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPIX_File_get_splits(file, sizeof own, 0, &ranges, &count);
    for (MPIX_File_range *range = ranges; range < ranges + count; range++) {
        long long *numbers = malloc(range->length), length = range->length / sizeof own;
        MPI_File_read_at(file, range->offset, numbers, length, MPI_LONG_LONG, MPI_STATUS_IGNORE);
        for (long long at = 0; at < length; at++) own += numbers[at];
        free(numbers);
    }
    MPI_Reduce(&own, &sum, 1, MPI_LONG_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%lld\n", sum);
    MPI_File_close(&file);
    return MPI_Finalize();
}
