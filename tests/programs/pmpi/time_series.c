/* time_series FILE STEPS [kill]: checks the steps that FILE has, and adds more, each flushed. */
#include <hdf5.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 20000 };

static hid_t checked(hid_t result) {
    if (result < 0) MPI_Abort(MPI_COMM_WORLD, 1);
    return result;
}

static int value_at(hsize_t step, int rank, int cell) { return (int)step * 1000000 + rank * CELLS + cell; }

static hid_t own_cells(hid_t series, hsize_t step, int rank) {
    hid_t space = H5Dget_space(series);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){step, rank * CELLS}, NULL, (hsize_t[]){1, CELLS}, NULL);
    return space;
}

int main(int argc, char **argv) {
    static int values[CELLS];
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    hsize_t shape[] = {0, ranks * CELLS};
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), memory = H5Screate_simple(1, (hsize_t[]){CELLS}, NULL), file, series;
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5E_BEGIN_TRY { file = H5Fopen(argv[1], H5F_ACC_RDWR, access); } H5E_END_TRY
    if (file < 0) {
        hid_t layout = H5Pcreate(H5P_DATASET_CREATE);
        hid_t space = H5Screate_simple(2, shape, (hsize_t[]){H5S_UNLIMITED, shape[1]});
        H5Pset_chunk(layout, 2, (hsize_t[]){1, CELLS});
        file = checked(H5Fcreate(argv[1], H5F_ACC_EXCL, H5P_DEFAULT, access));
        series = checked(H5Dcreate2(file, "series", H5T_NATIVE_INT, space, H5P_DEFAULT, layout, H5P_DEFAULT));
    } else {
        series = checked(H5Dopen2(file, "series", H5P_DEFAULT));
        H5Sget_simple_extent_dims(H5Dget_space(series), shape, NULL);
    }
    for (hsize_t step = 0; step < shape[0]; step++) {
        checked(H5Dread(series, H5T_NATIVE_INT, memory, own_cells(series, step, rank), H5P_DEFAULT, values));
        for (int cell = 0; cell < CELLS; cell++) {
            if (values[cell] != value_at(step, rank, cell)) MPI_Abort(MPI_COMM_WORLD, 2);
        }
    }
    if (rank == 0) printf("found %d steps\n", (int)shape[0]);
    fflush(stdout);
    for (int more = atoi(argv[2]); more; more--) {
        hsize_t step = shape[0]++;
        for (int cell = 0; cell < CELLS; cell++) values[cell] = value_at(step, rank, cell);
        checked(H5Dset_extent(series, shape));
        checked(H5Dwrite(series, H5T_NATIVE_INT, memory, own_cells(series, step, rank), H5P_DEFAULT, values));
        checked(H5Fflush(file, H5F_SCOPE_GLOBAL));
    }
    if (argc > 3) {
        MPI_Barrier(MPI_COMM_WORLD);
        raise(SIGKILL);
    }
    H5Dclose(series);
    checked(H5Fclose(file));
    return MPI_Finalize();
}
