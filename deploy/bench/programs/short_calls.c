/* short_calls PATH CALLS: each rank writes and reads its slab in calls of 64 bytes, by MPI-IO on HDFS or else by POSIX.
 * Prints the slowest rank's microseconds for a call, from before the first to after the last. */
#include <fcntl.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { WORDS = 8, BYTES = 64 };

static const char *path;
static int64_t calls, first;
static int is_hdfs;

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void check(int is_right) {
    if (is_right) return;
    fputs("a call has failed, or has read wrong bytes\n", stderr);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Gives the microseconds of wall time and of processor time. */
static void measure(int is_write, double result[2]) {
    MPI_File file;
    MPI_Status status;
    int64_t record[WORDS] = {0};
    int descriptor = -1;
    if (is_hdfs) {
        int mode = is_write ? MPI_MODE_WRONLY | MPI_MODE_CREATE : MPI_MODE_RDONLY;
        MPI_File_open(MPI_COMM_WORLD, path, mode, MPI_INFO_NULL, &file);
        MPI_File_seek(file, first * BYTES, MPI_SEEK_SET);
    } else {
        descriptor = open(path, is_write ? O_WRONLY | O_CREAT : O_RDONLY, 0600);
        check(lseek(descriptor, first * BYTES, SEEK_SET) >= 0);
    }
    double wall = seconds(CLOCK_MONOTONIC), processor = seconds(CLOCK_PROCESS_CPUTIME_ID);
    for (int64_t number = first; number < first + calls; number++) {
        if (is_write) record[0] = record[WORDS - 1] = number;
        if (is_hdfs && is_write) MPI_File_write(file, record, BYTES, MPI_BYTE, &status);
        else if (is_hdfs) MPI_File_read(file, record, BYTES, MPI_BYTE, &status);
        else check((is_write ? write(descriptor, record, BYTES) : read(descriptor, record, BYTES)) == BYTES);
        check(record[0] == number && record[WORDS - 1] == number);
    }
    result[0] = (seconds(CLOCK_MONOTONIC) - wall) * 1e6 / calls;
    result[1] = (seconds(CLOCK_PROCESS_CPUTIME_ID) - processor) * 1e6 / calls;
    is_hdfs ? MPI_File_close(&file) : close(descriptor);
    MPI_Allreduce(MPI_IN_PLACE, result, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    int rank;
    double written[2], read[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    path = argv[1];
    is_hdfs = strncmp(path, "hdfs:", 5) == 0;
    calls = atoll(argv[2]);
    first = rank * calls;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    measure(1, written);
    measure(0, read);
    if (!is_hdfs) unlink(path);
    if (rank == 0) {
        if (is_hdfs) MPI_File_delete(path, MPI_INFO_NULL);
        printf("{\"write\": [%f, %f], \"read\": [%f, %f]}\n", written[0], written[1], read[0], read[1]);
    }
    return MPI_Finalize();
}
