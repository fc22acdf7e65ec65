/* splits FILE RECORD HEADER: prints each rank's splits, with whether its host holds them, and then the blocks. */
#include <mpiloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print(const char *kind, MPIX_File_range *ranges, int count) {
    char host[MPI_MAX_PROCESSOR_NAME];
    MPI_Get_processor_name(host, &(int){0});
    for (MPIX_File_range *range = ranges; range < ranges + count; range++) {
        int is_local = 0;
        for (char **name = range->hosts; *name; name++) is_local |= strcmp(*name, host) == 0;
        printf("%s %lld %lld %d %d\n", kind, range->offset, range->length, range->host_count, is_local);
        fflush(stdout);
    }
    MPIX_File_free_ranges(&ranges);
}

int main(int argc, char **argv) {
    int rank, count;
    MPI_File file;
    MPIX_File_range *ranges;
    setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPIX_File_get_splits(file, atoll(argv[2]), atoll(argv[3]), &ranges, &count);
    print("split", ranges, count);
    MPIX_File_get_blocks(file, 0, 1LL << 50, &ranges, &count);
    print("block", ranges, rank == 0 ? count : 0);
    MPI_File_close(&file);
    return MPI_Finalize();
}
