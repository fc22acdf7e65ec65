/* parallel_hdf5 FILE create|update: column bands of a contiguous and of a compressed dataset, and attributes. */
#include <hdf5.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 64, COLUMNS = 240 };

static hid_t checked(hid_t result) {
    if (result < 0) MPI_Abort(MPI_COMM_WORLD, 1);
    return result;
}

static void set_attribute(hid_t owner, const char *name, int value) {
    hid_t scalar = H5Screate(H5S_SCALAR);
    hid_t attribute = checked(H5Acreate2(owner, name, H5T_NATIVE_INT, scalar, H5P_DEFAULT, H5P_DEFAULT));
    checked(H5Awrite(attribute, H5T_NATIVE_INT, &value));
    H5Aclose(attribute);
    H5Sclose(scalar);
}

int main(int argc, char **argv) {
    int rank, ranks, is_new = strcmp(argv[2], "create") == 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    hsize_t width = COLUMNS / ranks, band[] = {ROWS, width};
    int *values = malloc(ROWS * width * sizeof(int));

    hid_t access = H5Pcreate(H5P_FILE_ACCESS), collective = H5Pcreate(H5P_DATASET_XFER);
    hid_t compressed = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(collective, H5FD_MPIO_COLLECTIVE);
    H5Pset_chunk(compressed, 2, (hsize_t[]){16, 50});
    H5Pset_deflate(compressed, 4);
    hid_t whole = H5Screate_simple(2, (hsize_t[]){ROWS, COLUMNS}, NULL), memory = H5Screate_simple(2, band, NULL);
    hid_t file = checked(is_new ? H5Fcreate(argv[1], H5F_ACC_TRUNC, H5P_DEFAULT, access)
                                : H5Fopen(argv[1], H5F_ACC_RDWR, access));
    for (int kind = 0; kind < 2; kind++) {
        const char *name = kind ? "compressed" : "contiguous";
        hid_t layout = kind ? compressed : H5P_DEFAULT;
        hid_t set = checked(is_new ? H5Dcreate2(file, name, H5T_NATIVE_INT, whole, H5P_DEFAULT, layout, H5P_DEFAULT)
                                   : H5Dopen2(file, name, H5P_DEFAULT));
        hid_t own = H5Dget_space(set);
        H5Sselect_hyperslab(own, H5S_SELECT_SET, (hsize_t[]){0, rank * width}, NULL, band, NULL);
        if (!is_new) checked(H5Dread(set, H5T_NATIVE_INT, memory, own, collective, values));
        for (size_t i = 0; i < ROWS * width; i++) {
            values[i] = is_new ? (int)(i / width * COLUMNS + rank * width + i % width) : 3 * values[i];
        }
        checked(H5Dwrite(set, H5T_NATIVE_INT, memory, own, collective, values));
        set_attribute(set, argv[2], ranks);
        H5Sclose(own);
        H5Dclose(set);
        checked(H5Fflush(file, H5F_SCOPE_GLOBAL));
    }
    /* After an update it is left for MPI_Finalize to close, as HDF5 allows. */
    if (is_new) checked(H5Fclose(file));
    return MPI_Finalize();
}
