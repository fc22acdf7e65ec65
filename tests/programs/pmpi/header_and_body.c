/* header_and_body FILE MODE: rank 0 writes a header through `fopen` while the ranks have the file open in MPI-IO. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank;
    MPI_File file;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (rank == 0) {
        FILE *stream = fopen(argv[1], argv[2]);
        if (!stream || fputs("head", stream) < 0 || fclose(stream)) MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_write_at_all(file, 4 + 4 * rank, rank ? "BBBB" : "AAAA", 4, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    return MPI_Finalize();
}
