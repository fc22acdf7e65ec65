/* short_calls FILE SEED: in turns that only a message or a collective call orders, the ranks make runs of short reads
 * and writes in one region. Rank 0 prints a digest of all that each rank has seen. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { REGION = 200000, TURNS = 60 };

static MPI_File file;
static int rank, ranks, unit = 1, is_strided;
static uint64_t digest;
/* All the ranks draw from the first. */
static unsigned common, own;

static void note(int64_t value) { digest = (digest ^ value) * 0x100000001b3 + 1; }

static void pass_turn(int from, int to) {
    int way = rand_r(&common) % 5, token = 0;
    MPI_Request request;
    if (way == 0) MPI_Barrier(MPI_COMM_WORLD);
    else if (way == 1) MPI_Bcast(&token, 1, MPI_INT, from, MPI_COMM_WORLD);
    else if (from == to || (rank != from && rank != to)) return;
    else if (way == 2 && rank == from) MPI_Send(&token, 1, MPI_INT, to, 0, MPI_COMM_WORLD);
    else if (way == 2) MPI_Recv(&token, 1, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else if (way == 3 && rank == from) MPI_Recv(&token, 1, MPI_INT, to, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else if (way == 3) MPI_Ssend(&token, 1, MPI_INT, from, 1, MPI_COMM_WORLD);
    else {
        if (rank == from) MPI_Isend(&token, 1, MPI_INT, to, 2, MPI_COMM_WORLD, &request);
        else MPI_Irecv(&token, 1, MPI_INT, from, 2, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void change_view(void) {
    MPI_Datatype pair, strided;
    int kind = rand_r(&common) % 3;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_create_resized(pair, 0, 12, &strided);
    MPI_Type_commit(&strided);
    MPI_File_set_view(file, 4 * kind, kind ? MPI_INT : MPI_BYTE, kind == 2 ? strided : kind ? MPI_INT : MPI_BYTE, "native",
                      MPI_INFO_NULL);
    MPI_Type_free(&pair);
    MPI_Type_free(&strided);
    unit = kind ? 4 : 1;
    is_strided = kind == 2;
}

static void access_once(int is_write, int is_explicit, MPI_Offset offset, MPI_Datatype type, int ints) {
    int memory[128], count;
    MPI_Status status;
    for (int i = 0; i < 128; i++) memory[i] = is_write ? rand_r(&own) : 0;
    if (is_write && is_explicit) MPI_File_write_at(file, offset, memory, 1, type, &status);
    else if (is_write) MPI_File_write(file, memory, 1, type, &status);
    else if (is_explicit) MPI_File_read_at(file, offset, memory, 1, type, &status);
    else MPI_File_read(file, memory, 1, type, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    note(count);
    for (int i = 0; i < 2 * ints; i++) note(memory[i]);
}

/* The freed datatypes' handles come back with other meanings. */
static void run(int is_write) {
    int ints = 1 + rand_r(&own) % 40, is_explicit = rand_r(&own) % 2, has_holes = rand_r(&own) % 8 == 0;
    int calls = rand_r(&own) % 4 ? 20 + rand_r(&own) % 20 : 500;
    MPI_Offset offset = rand_r(&own) % 200 * 4 / unit, size;
    MPI_Datatype type;
    MPI_Type_vector(ints, 1, has_holes ? 2 : 1, MPI_INT, &type);
    MPI_Type_commit(&type);
    /* Some runs cross the file's end, where ROMIO's counts are right only for plain reads. */
    if (!is_strided && !has_holes && rand_r(&own) % 4 == 0) {
        MPI_File_get_size(file, &size);
        offset = (size - 1000) / unit;
    }
    if (!is_explicit) MPI_File_seek(file, offset, MPI_SEEK_SET);
    for (int call = 0; call < calls; call++, offset += 4 * ints / unit) {
        access_once(is_write, is_explicit, offset, type, ints);
    }
    MPI_Type_free(&type);
    if (rand_r(&own) % 4) return;
    MPI_File_get_position(file, &offset);
    MPI_File_get_size(file, &size);
    note(offset);
    note(size);
}

int main(int argc, char **argv) {
    uint64_t digests[64];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    common = atoi(argv[2]);
    own = common + 1 + rank;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
    MPI_File_set_size(file, REGION);
    for (int turn = 0, current = 0; turn < TURNS; turn++) {
        int next = rand_r(&common) % ranks;
        if (turn % 10 == 9) change_view();
        for (int runs = 1 + rand_r(&own) % 3; runs && rank == current; runs--) run(rand_r(&own) % 2);
        pass_turn(current, next);
        current = next;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) run(1);
    MPI_File_close(&file);
    MPI_Gather(&digest, 1, MPI_UINT64_T, digests, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    for (int i = 0; i < ranks && rank == 0; i++) printf("%llx\n", (unsigned long long)digests[i]);
    return MPI_Finalize();
}
