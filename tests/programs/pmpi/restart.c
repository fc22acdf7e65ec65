/* Adds a step to DIRECTORY/state, which it looks for in the way named. A header comes by fopen, and the body by MPI-IO.
 */
#include <fcntl.h>
#include <glob.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEADER = 8 };

static int exists(const char *way, const char *folder, const char *path) {
    char pattern[1000];
    snprintf(pattern, sizeof pattern, "%s/st*", folder);
    if (!strcmp(way, "glob")) return glob(pattern, 0, NULL, &(glob_t){0}) == 0;
    if (!strcmp(way, "open")) return close(open(path, O_RDONLY)) == 0;
    return stat(path, &(struct stat){0}) == 0;
}

int main(int argc, char **argv) {
    char path[1000];
    int rank, size, step = 0;
    MPI_File body;
    snprintf(path, sizeof path, "%s/state", argv[1]);
    if (exists(argv[2], argv[1], path)) {
        FILE *old = fopen(path, "r");
        if (fscanf(old, "step %d", &step) != 1) return 2;
        fclose(old);
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        /* As PnetCDF and HDF5's tests do, which take the scheme for a prefix of ROMIO's. */
        unlink(strchr(path, ':') + 1);
        FILE *header = fopen(path, "a");
        fprintf(header, "step %02d\n", step + 1);
        /* MPI_File_open must see the header without a close. */
        if (size == 1) fflush(header);
        else fclose(header);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_WRONLY | MPI_MODE_CREATE, MPI_INFO_NULL, &body);
    MPI_File_write_at_all(body, HEADER + rank, &(char){'a' + rank}, 1, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&body);
    return MPI_Finalize();
}
