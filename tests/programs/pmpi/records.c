/* PnetCDF: `create` or `append` adds two records to a file, and `read` checks all of them and prints their number. */
#include <mpi.h>
#include <pnetcdf.h>
#include <stdio.h>
#include <string.h>

#define CHECK(call) check(#call, call)

enum { WIDTH = 3 };

static void check(const char *call, int code) {
    if (code == NC_NOERR) return;
    fprintf(stderr, "%s: %s\n", call, ncmpi_strerror(code));
    MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv) {
    int rank, size, file, variable = 0, dimensions[2] = {0, 1}, values[WIDTH];
    int reads = !strcmp(argv[2], "read");
    MPI_Offset records;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (!strcmp(argv[2], "create")) {
        CHECK(ncmpi_create(MPI_COMM_WORLD, argv[1], NC_CLOBBER | NC_64BIT_OFFSET, MPI_INFO_NULL, &file));
        CHECK(ncmpi_def_dim(file, "time", NC_UNLIMITED, &dimensions[0]));
        CHECK(ncmpi_def_dim(file, "x", size * WIDTH, &dimensions[1]));
        CHECK(ncmpi_def_var(file, "v", NC_INT, 2, dimensions, &variable));
        CHECK(ncmpi_enddef(file));
    } else {
        CHECK(ncmpi_open(MPI_COMM_WORLD, argv[1], reads ? NC_NOWRITE : NC_WRITE, MPI_INFO_NULL, &file));
    }
    CHECK(ncmpi_inq_dimlen(file, dimensions[0], &records));
    for (MPI_Offset record = reads ? 0 : records; record < records + 2 * !reads; ++record) {
        MPI_Offset start[] = {record, rank * WIDTH}, count[] = {1, WIDTH};
        int first = (record * size + rank) * WIDTH;
        if (reads) {
            CHECK(ncmpi_get_vara_int_all(file, variable, start, count, values));
            for (int i = 0; i < WIDTH; ++i) CHECK(values[i] == first + i ? NC_NOERR : NC_ERANGE);
            continue;
        }
        for (int i = 0; i < WIDTH; ++i) values[i] = first + i;
        /* In independent mode, each rank opens the file a second time. */
        if (record % 2) CHECK(ncmpi_begin_indep_data(file));
        CHECK((record % 2 ? ncmpi_put_vara_int : ncmpi_put_vara_int_all)(file, variable, start, count, values));
        if (record % 2) CHECK(ncmpi_end_indep_data(file));
        CHECK(ncmpi_sync(file));
    }
    CHECK(ncmpi_close(file));
    if (reads && rank == 0) printf("%lld records\n", records);
    return MPI_Finalize();
}
