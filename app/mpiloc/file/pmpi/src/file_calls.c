/* MPI_File_*.
 *
 * An HDFS file's handle is that of an empty local file, which the MPI library has opened. So error handlers and
 * Fortran's handles are the library's own work, and those calls are missing here.
 */
#include "entry_points.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "buffering.h"
#include "mpi_library.h"

/* Equal in both libraries. */
enum { MPI_MODE_RDONLY = 2, MPI_MODE_UNIQUE_OPEN = 32 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static word *hdfs_files;
static _Atomic size_t hdfs_file_count;

static bool find(word file, bool remove) {
    bool found = false;
    if (!hdfs_file_count) return false;
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < hdfs_file_count && !found; ++i) {
        found = hdfs_files[i] == file;
        if (found && remove) hdfs_files[i] = hdfs_files[--hdfs_file_count];
    }
    pthread_mutex_unlock(&mutex);
    return found;
}

static void add(word file) {
    pthread_mutex_lock(&mutex);
    hdfs_files = realloc(hdfs_files, (hdfs_file_count + 1) * sizeof(word));
    if (!hdfs_files) fail("out of memory");
    hdfs_files[hdfs_file_count++] = file;
    pthread_mutex_unlock(&mutex);
}

bool is_hdfs_file(word file) { return find(file, false); }

bool is_hdfs_path(word path) {
    return path && (!strncasecmp((const char *)path, "hdfs:", 5) || !strncasecmp((const char *)path, "viewfs:", 7));
}

static bool has_prefix(word path, const char *prefix) {
    return path && !strncasecmp((const char *)path, prefix, strlen(prefix));
}

static bool is_connectors_path(word path) { return is_hdfs_path(path) || has_prefix(path, "s3://"); }

/* `mpiloc exec` sets the variable on all the ranks or on none. Any other prefix names a driver of ROMIO's. */
static bool is_read_through_cache(word path, int amode) {
    if (!path || (amode & ~MPI_MODE_UNIQUE_OPEN) != MPI_MODE_RDONLY || !getenv("_MPILOC_CACHES_READS")) return false;
    bool is_mounted = !strchr((const char *)path, ':') || has_prefix(path, "lustre:/") || has_prefix(path, "file:/");
    return is_mounted && !is_calling_connector() && !has_standard_abi();
}

static void start_connector(void) {
    if (has_standard_abi()) {
        fail("a program built for MPI 5's ABI cannot open HDFS files: build it with mpicc, not mpicc_abi");
    }
    start_python();
}

/* A collective call on any file may order accesses to an HDFS file. */
static int pass_on(Call *next, WORDS) {
    release_shared_bytes();
    return next(a, b, c, d, e, f);
}

static int open_file(const char *name, Call *next, WORDS) {
    if (!is_connectors_path(b) && !is_read_through_cache(b, (int)c)) return pass_on(next, a, b, c, d, e, f);
    start_connector();
    release_shared_bytes();
    int code = call_connector(name, a, b, c, d, e, f);
    if (code == MPI_SUCCESS) add(*(word *)e);
    return code;
}

static int delete_file(const char *name, Call *next, WORDS) {
    if (!is_connectors_path(a)) return next(a, b, c, d, e, f);
    start_connector();
    return call_connector(name, a, b, c, d, e, f);
}

/* A library may close what was open for reading after Python has ended. */
static int close_file(const char *name, Call *next, WORDS) {
    if (!(a && find(*(word *)a, true) && python_runs())) return pass_on(next, a, b, c, d, e, f);
    forget_buffer(*(word *)a);
    int code = call_connector(name, a, b, c, d, e, f);
    if (code != MPI_SUCCESS) mark_failed();
    return code;
}

static int on_file(const char *name, Call *next, WORDS) {
    return is_hdfs_file(a) ? call_unbuffered(name, false, a, b, c, d, e, f) : pass_on(next, a, b, c, d, e, f);
}

static int seek(const char *name, Call *next, WORDS) {
    if (!is_hdfs_file(a)) return next(a, b, c, d, e, f);
    return seek_in_buffer(a, b, (int)c) ? MPI_SUCCESS : call_unbuffered(name, true, a, b, c, d, e, f);
}

static int read_or_write(const char *name, Call *next, const struct access *access, WORDS) {
    if (!is_hdfs_file(a)) return access->is_write ? pass_on(next, a, b, c, d, e, f) : next(a, b, c, d, e, f);
    return access_buffer(a, access) ? MPI_SUCCESS : call_unbuffered(name, true, a, b, c, d, e, f);
}

static int free_datatype(const char *name, Call *next, WORDS) {
    (void)name;
    forget_datatypes();
    return next(a, b, c, d, e, f);
}

ENTRY_POINTS(File_open, open_file)
ENTRY_POINTS(File_delete, delete_file)
ENTRY_POINTS(File_close, close_file)
ENTRY_POINTS(File_seek, seek)
ENTRY_POINTS(Type_free, free_datatype)

#define BUFFERED_CALL(call, ...)                                                         \
    static int on_##call(const char *name, Call *next, WORDS) {                          \
        return read_or_write(name, next, &(struct access){__VA_ARGS__}, a, b, c, d, e, f); \
    }                                                                                    \
    ENTRY_POINTS(File_##call, on_##call)
#define BUFFERED_CALLS(verb, is_write)                                      \
    BUFFERED_CALL(verb, is_write, false, 0, (void *)b, (int)c, d, e)        \
    BUFFERED_CALL(verb##_c, is_write, false, 0, (void *)b, c, d, e)         \
    BUFFERED_CALL(verb##_at, is_write, true, b, (void *)c, (int)d, e, f)    \
    BUFFERED_CALL(verb##_at_c, is_write, true, b, (void *)c, d, e, f)

BUFFERED_CALLS(read, false)
BUFFERED_CALLS(write, true)

#define FILE_CALL(name) ENTRY_POINTS(File_##name, on_file)
#define WITH_LARGE_COUNT(name) FILE_CALL(name) FILE_CALL(name##_c)
#define DATA_CALLS(verb)                  \
    WITH_LARGE_COUNT(verb##_all)          \
    WITH_LARGE_COUNT(verb##_all_begin)    \
    WITH_LARGE_COUNT(verb##_at_all)       \
    WITH_LARGE_COUNT(verb##_at_all_begin) \
    WITH_LARGE_COUNT(verb##_ordered)      \
    WITH_LARGE_COUNT(verb##_ordered_begin) \
    WITH_LARGE_COUNT(verb##_shared)       \
    WITH_LARGE_COUNT(i##verb)             \
    WITH_LARGE_COUNT(i##verb##_all)       \
    WITH_LARGE_COUNT(i##verb##_at)        \
    WITH_LARGE_COUNT(i##verb##_at_all)    \
    WITH_LARGE_COUNT(i##verb##_shared)    \
    FILE_CALL(verb##_all_end)             \
    FILE_CALL(verb##_at_all_end)          \
    FILE_CALL(verb##_ordered_end)

DATA_CALLS(read)
DATA_CALLS(write)
WITH_LARGE_COUNT(get_type_extent)
FILE_CALL(get_amode)
FILE_CALL(get_atomicity)
FILE_CALL(get_byte_offset)
FILE_CALL(get_group)
FILE_CALL(get_info)
FILE_CALL(get_position)
FILE_CALL(get_position_shared)
FILE_CALL(get_size)
FILE_CALL(get_view)
FILE_CALL(preallocate)
FILE_CALL(seek_shared)
FILE_CALL(set_atomicity)
FILE_CALL(set_info)
FILE_CALL(set_size)
FILE_CALL(set_view)
FILE_CALL(sync)
