/* checkpoint FILE STEPS: advances a grid, from FILE if that exists, and saves it there. It knows nothing of mpiloc. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { ROWS = 600, COLUMNS = 840 };

int main(int argc, char **argv) {
    int rank, ranks;
    long header[2] = {0, 0}; /* the step, and the sum of the grid */
    MPI_File file;
    struct stat status;
    MPI_Datatype band;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    int width = COLUMNS / ranks, count = ROWS * width, *grid = malloc(count * sizeof(int));
    MPI_Type_create_subarray(2, (int[]){ROWS, COLUMNS}, (int[]){ROWS, width}, (int[]){0, rank * width}, MPI_ORDER_C,
                             MPI_INT, &band);
    MPI_Type_commit(&band);
    for (int i = 0; i < count; i++) grid[i] = i / width * COLUMNS + rank * width + i % width;

    long size = stat(argv[1], &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
    MPI_File_read_at_all(file, 0, header, size ? 2 : 0, MPI_LONG, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) MPI_File_write_at(file, 0, (long[]){-1, -1}, 2, MPI_LONG, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, sizeof header, MPI_INT, band, "native", MPI_INFO_NULL);
    if (size) MPI_File_read_at_all(file, 0, grid, count, MPI_INT, MPI_STATUS_IGNORE);

    header[0] += atoi(argv[2]);
    header[1] = 0;
    for (int i = 0; i < count; i++) header[1] += grid[i] += atoi(argv[2]);
    MPI_Allreduce(MPI_IN_PLACE, header + 1, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    MPI_File_write_all(file, grid, count, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    if (rank == ranks - 1) MPI_File_write_at(file, 0, header, 2, MPI_LONG, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    if (rank == 0) printf("step %ld\n", header[0]);
    MPI_Type_free(&band);
    return MPI_Finalize();
}
