/* every_call FILE: makes every MPI_File call, and random overlapping accesses. Rank 0 prints what each rank has seen,
 * which must not depend on the file system. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 300, LOG_BYTES = 1 << 15, LONGEST = 30000 };

static int rank, ranks, handled, handled_code, buffer[COUNT], logged;
static char log_text[LOG_BYTES];
static MPI_File file;
static MPI_Status status;
static MPI_Request request;

#define NOTE(...) (logged += snprintf(log_text + logged, LOG_BYTES - logged, __VA_ARGS__))
#define OK(call) ((call) == MPI_SUCCESS ? (void)0 : (void)(fprintf(stderr, "%s\n", #call), MPI_Abort(MPI_COMM_WORLD, 1)))

/* MPI's own waiting spins, and there are more ranks than cores. */
static void finish(MPI_Request *pending, MPI_Status *result) {
    for (int done = 0; OK(MPI_Test(pending, &done, result)), !done;) usleep(200);
}

static void barrier(void) {
    MPI_Request pending;
    MPI_Ibarrier(MPI_COMM_WORLD, &pending);
    finish(&pending, MPI_STATUS_IGNORE);
}

static void note_bytes(const char *name, const void *bytes, MPI_Datatype type) {
    int count, size;
    unsigned hash = 0;
    MPI_Get_count(&status, type, &count);
    MPI_Type_size(type, &size);
    for (int i = 0; i < count * size; i++) hash = hash * 31 + ((const unsigned char *)bytes)[i];
    NOTE("%s %d %x\n", name, count, hash);
}

/* Each step has a region of its own, and both pointers at their places in it. */
static MPI_Offset prepare(int step, int is_write) {
    MPI_Offset own = ((MPI_Offset)step * ranks + rank) * COUNT;
    /* Through the shared pointer the ranks come in any order, so they all write the same. */
    for (int i = 0; i < COUNT; i++) buffer[i] = is_write ? step * 1000 + i + (step % 14 < 12) * rank : 0;
    barrier();
    OK(MPI_File_seek_shared(file, own - rank * COUNT, MPI_SEEK_SET));
    OK(MPI_File_seek(file, own, MPI_SEEK_SET));
    return own;
}

#define DATA buffer, COUNT, MPI_INT
#define STEP(name, calls)                          \
    do {                                           \
        MPI_Offset at = prepare(step++, is_write); \
        (void)at, calls;                           \
        note_bytes(name, buffer, MPI_INT);         \
    } while (0)
#define BLOCKING(name, ...) STEP(#name, OK(MPI_File_##name(file, __VA_ARGS__, &status)))
#define NONBLOCKING(name, ...) STEP(#name, (OK(MPI_File_##name(file, __VA_ARGS__, &request)), finish(&request, &status)))
#define SPLIT(name, c, ...) \
    STEP(#name, (OK(MPI_File_##name##_begin##c(file, __VA_ARGS__)), OK(MPI_File_##name##_end(file, buffer, &status))))
#define ALL_WAYS(verb, c)                     \
    BLOCKING(verb##c, DATA);                  \
    BLOCKING(verb##_all##c, DATA);            \
    BLOCKING(verb##_at##c, at, DATA);         \
    BLOCKING(verb##_at_all##c, at, DATA);     \
    BLOCKING(verb##_ordered##c, DATA);        \
    NONBLOCKING(i##verb##c, DATA);            \
    NONBLOCKING(i##verb##_all##c, DATA);      \
    NONBLOCKING(i##verb##_at##c, at, DATA);   \
    NONBLOCKING(i##verb##_at_all##c, at, DATA); \
    SPLIT(verb##_all, c, DATA);               \
    SPLIT(verb##_at_all, c, at, DATA);        \
    SPLIT(verb##_ordered, c, DATA);           \
    BLOCKING(verb##_shared##c, DATA);         \
    NONBLOCKING(i##verb##_shared##c, DATA)

static void move_data(void) {
    int step = 0, is_write = 1;
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    ALL_WAYS(write, );
#if MPI_VERSION >= 4 && !defined(MPI_3_ONLY)
    ALL_WAYS(write, _c);
#endif
    step = is_write = 0;
    ALL_WAYS(read, );
#if MPI_VERSION >= 4 && !defined(MPI_3_ONLY)
    ALL_WAYS(read, _c);
#endif
}

static void use_bottom(void) {
    int one = rank + 1, other = -rank, lengths[] = {1, 1};
    MPI_Aint places[2];
    MPI_Datatype both;
    MPI_Get_address(&one, places);
    MPI_Get_address(&other, places + 1);
    MPI_Type_create_hindexed(2, lengths, places, MPI_INT, &both);
    MPI_Type_commit(&both);
    OK(MPI_File_write_at_all(file, 2 * rank, MPI_BOTTOM, 1, both, MPI_STATUS_IGNORE));
    barrier();
    OK(MPI_File_read_at(file, 2 * ((rank + 1) % ranks), MPI_BOTTOM, 1, both, MPI_STATUS_IGNORE));
    NOTE("bottom %d %d\n", one, other);
    MPI_Type_free(&both);
    barrier();
}

static void ask(void) {
    int amode, is_atomic, size, members;
    char representation[MPI_MAX_DATAREP_STRING];
    MPI_Offset displacement, position, shared, offset, bytes;
    MPI_Aint extent;
    MPI_Datatype etype, filetype, strided;
    MPI_Group group;
    MPI_Info hints;
    MPI_Type_vector(3, 1, 2, MPI_DOUBLE, &strided);
    MPI_Type_commit(&strided);
    OK(MPI_File_set_view(file, 24, MPI_DOUBLE, strided, "native", MPI_INFO_NULL));
    MPI_Type_free(&strided);
    OK(MPI_File_get_view(file, &displacement, &etype, &filetype, representation));
    OK(MPI_Type_size(filetype, &size));
    OK(MPI_Type_free(&filetype));
    OK(MPI_File_seek(file, 9, MPI_SEEK_SET));
    OK(MPI_File_seek(file, -2, MPI_SEEK_CUR));
    OK(MPI_File_get_position(file, &position));
    OK(MPI_File_get_position_shared(file, &shared));
    OK(MPI_File_get_byte_offset(file, 4, &offset));
    OK(MPI_File_get_type_extent(file, MPI_DOUBLE, &extent));
    NOTE("view %lld %d %d %s; %lld %lld %lld %ld\n", displacement, etype == MPI_DOUBLE, size, representation, position,
         shared, offset, (long)extent);
    OK(MPI_File_get_info(file, &hints));
    OK(MPI_File_set_info(file, hints));
    OK(MPI_Info_free(&hints));
    OK(MPI_File_get_group(file, &group));
    OK(MPI_Group_size(group, &members));
    OK(MPI_Group_free(&group));
    OK(MPI_File_get_amode(MPI_File_f2c(MPI_File_c2f(file)), &amode));
    OK(MPI_File_set_atomicity(file, 1));
    OK(MPI_File_get_atomicity(file, &is_atomic));
    OK(MPI_File_set_atomicity(file, 0));
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    OK(MPI_File_set_size(file, 9000));
    OK(MPI_File_preallocate(file, 100));
    OK(MPI_File_sync(file));
    OK(MPI_File_get_size(file, &bytes));
    NOTE("file %d %d %d %lld\n", members, amode == (MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL), is_atomic, bytes);
    barrier();
}

/* A message alone orders the turns. */
static void overlap(void) {
    static char bytes[LONGEST];
    srand(ranks);
    for (int turn = 0, previous = 0; turn < 150; turn++) {
        int actor = rand() % ranks, offset = rand() % (3 * LONGEST), length = rand() % (rand() % 3 ? 100 : LONGEST);
        int is_write = rand() % 2;
        if (previous != actor && (rank == previous || rank == actor)) {
            if (rank == previous) MPI_Isend(NULL, 0, MPI_BYTE, actor, 0, MPI_COMM_WORLD, &request);
            else MPI_Irecv(NULL, 0, MPI_BYTE, previous, 0, MPI_COMM_WORLD, &request);
            finish(&request, MPI_STATUS_IGNORE);
        }
        previous = actor;
        if (rank != actor) continue;
        for (int i = 0; i < length; i++) bytes[i] = (char)(turn + i);
        if (is_write) OK(MPI_File_write_at(file, offset, bytes, length, MPI_BYTE, &status));
        else OK(MPI_File_read_at(file, offset, bytes, length, MPI_BYTE, &status));
        note_bytes("turn", bytes, MPI_BYTE);
    }
    barrier();
}

static void count_error(MPI_File *failed, int *code, ...) { (void)failed, handled++, handled_code = *code; }

static void expect(int code, int wanted, int times_handled) {
    int found;
    /* After a user's handler, MPICH returns success. */
    MPI_Error_class(handled_code ? handled_code : code, &found);
    handled_code = 0;
    NOTE("error %d %d\n", found == wanted, handled == times_handled);
}

static void fail(const char *path) {
    char missing[4096];
    MPI_Errhandler handler;
    snprintf(missing, sizeof missing, "%s-missing", path);
    expect(MPI_File_open(MPI_COMM_WORLD, missing, MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_NO_SUCH_FILE, 0);
    MPI_File_create_errhandler(count_error, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    expect(MPI_File_open(MPI_COMM_WORLD, missing, MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_NO_SUCH_FILE, 1);
    OK(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    expect(MPI_File_read_at(file, 0, buffer, -1, MPI_INT, &status), MPI_ERR_COUNT, 2);
    expect(MPI_File_read_at(file, 0, buffer, 1, MPI_DATATYPE_NULL, &status), MPI_ERR_TYPE, 3);
    OK(MPI_File_set_errhandler(file, MPI_ERRORS_RETURN));
    expect(MPI_File_write_at(file, 0, DATA, &status), MPI_ERR_READ_ONLY, 3);
    OK(MPI_File_close(&file));
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    OK(MPI_File_open(MPI_COMM_WORLD, missing, MPI_MODE_WRONLY | MPI_MODE_CREATE, MPI_INFO_NULL, &file));
    OK(MPI_File_close(&file));
    barrier();
    if (rank == 0) OK(MPI_File_delete(missing, MPI_INFO_NULL));
    barrier();
    expect(MPI_File_delete(missing, MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, 3);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "hdfs_blocksize", "8192");
    OK(MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL, hints, &file));
    MPI_Info_free(&hints);
    move_data();
    barrier();
    use_bottom();
    ask();
    overlap();
    OK(MPI_File_close(&file));
    NOTE("closed %d\n", file == MPI_FILE_NULL);
    fail(argv[1]);
    char *logs = malloc((size_t)ranks * LOG_BYTES);
    MPI_Gather(log_text, LOG_BYTES, MPI_CHAR, logs, LOG_BYTES, MPI_CHAR, 0, MPI_COMM_WORLD);
    for (int each = 0; rank == 0 && each < ranks; each++) fputs(logs + each * LOG_BYTES, stdout);
    return MPI_Finalize();
}
