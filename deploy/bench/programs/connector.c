/* connector WAY URL SIZE REQUEST TRIES [HINT=VALUE...]: connector.py's Read_at and Write, from C on one rank. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *url;
static int64_t size, request, *counters;
static MPI_Info hints;

static void read_all_of_it(void) {
    MPI_File file;
    MPI_Status status;
    int count;
    MPI_File_open(MPI_COMM_WORLD, url, MPI_MODE_RDONLY, hints, &file);
    for (int64_t offset = 0; offset < size; offset += request) {
        MPI_File_read_at(file, offset, counters, request, MPI_BYTE, &status);
        MPI_Get_count(&status, MPI_BYTE, &count);
        if (count != request || counters[0] != offset / 8 || counters[request / 8 - 1] != (offset + request) / 8 - 1) {
            fprintf(stderr, "wrong bytes at %lld\n", (long long)offset);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    MPI_File_close(&file);
}

static void write_all_of_it(void) {
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, url, MPI_MODE_WRONLY | MPI_MODE_CREATE, hints, &file);
    for (int64_t offset = 0; offset < size; offset += request) {
        MPI_File_write(file, counters + offset / 8, request, MPI_BYTE, MPI_STATUS_IGNORE);
    }
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    MPI_File file;
    int is_write = strcmp(argv[1], "Write") == 0;
    MPI_Init(&argc, &argv);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    url = argv[2], size = atoll(argv[3]), request = atoll(argv[4]);
    MPI_Info_create(&hints);
    for (int i = 6; i < argc; i++) {
        char *name = strtok(argv[i], "=");
        MPI_Info_set(hints, name, strtok(NULL, ""));
    }
    counters = malloc(is_write ? size : request);
    for (int64_t i = 0; i < (is_write ? size : request) / 8; i++) counters[i] = i;
    /* Imports and first connections are start-up, as in Python. */
    MPI_File_open(MPI_COMM_WORLD, url, is_write ? MPI_MODE_WRONLY | MPI_MODE_CREATE : MPI_MODE_RDONLY, hints, &file);
    MPI_File_close(&file);
    double total = 0;
    for (int tries = atoi(argv[5]); tries; tries--) {
        if (is_write) MPI_File_delete(url, MPI_INFO_NULL);
        double began = MPI_Wtime();
        is_write ? write_all_of_it() : read_all_of_it();
        total += MPI_Wtime() - began;
    }
    if (is_write) read_all_of_it();
    printf("{\"mean seconds\": %f}\n", total / atoi(argv[5]));
    return MPI_Finalize();
}
