/* buffering.h. Positions count the bytes of the file's view, so every view is served alike. */
#include "buffering.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

enum {
    /* Under 64 KiB, so that storage/staged/writer.py still takes these for short writes. */
    BUFFER_BYTES = 63 << 10,
    LONGEST_ACCESS = 16 << 10,
    /* So many accesses in a row go to Python first: asking for the terms must pay. */
    CALLS_BEFORE_BUFFERING = 8,
    KNOWN_DATATYPES = 8,
    /* Equal in both libraries. */
    MPI_SEEK_SET = 600,
};
static const int64_t LARGEST_POSITION = (int64_t)1 << 61;

/* As pmpi/buffering.py declares it. */
struct terms {
    int64_t etype_size, pointer;
    word byte_type, handle_mask;
    bool may_read, may_write, is_shared;
};

struct datatype {
    word handle;
    /* 0 unless its items are plain runs of bytes. */
    int64_t size;
};

struct buffer {
    struct buffer *next;
    word file;
    int calls_in_row, calls_under_way;
    bool has_terms, has_moved_pointer, has_failed;
    struct terms terms;
    /* `bytes` holds that range: written and not yet passed on, or else read ahead. */
    bool is_written;
    int64_t start, length;
    char *bytes;
    /* The latest run of adjoining accesses. */
    int64_t run_start, run_end;
    struct datatype datatypes[KNOWN_DATATYPES];
    unsigned datatype_count, datatype_generation;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *buffers;
static bool is_allowed;
static _Atomic unsigned datatype_generation;
static Call *set_elements, *set_cancelled;
static _Thread_local bool is_programs_thread;
static _Thread_local int connector_depth;

_Atomic bool holds_shared_bytes;

/* In a Python program, a thread might wait for the mutex with the GIL, which the mutex's holder needs. */
void allow_buffering(void) {
    set_elements = next_call("PMPI_Status_set_elements");
    set_cancelled = next_call("PMPI_Status_set_cancelled");
    is_allowed = !dlsym(RTLD_DEFAULT, "Py_IsInitialized");
}

/* The connector frees only types of its own. */
void forget_datatypes(void) {
    if (!connector_depth) ++datatype_generation;
}

int call_connector(const char *name, WORDS) {
    is_programs_thread = true;
    ++connector_depth;
    int code = call_python(name, a, b, c, d, e, f);
    --connector_depth;
    return code;
}

bool is_calling_connector(void) { return connector_depth; }

static bool is_in_connector(void) {
    if (connector_depth || is_programs_thread) return connector_depth;
    void *(*python_thread)(void) = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    return python_thread();
}

static struct buffer *buffer_of(word file) {
    for (struct buffer *buffer = buffers; buffer; buffer = buffer->next) {
        if (buffer->file == file) return buffer;
    }
    struct buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer) fail("out of memory");
    buffer->file = file;
    buffer->next = buffers;
    return buffers = buffer;
}

/* Python keeps a write's error, and gives it to every later write, and to MPI_File_sync and MPI_File_close. */
static void empty(struct buffer *buffer) {
    if (buffer->is_written && buffer->length) {
        int64_t done = 0;
        call_connector("File_flush_buffer", buffer->file, buffer->start, (word)buffer->bytes, buffer->length,
                       (word)&done, 0);
        if (done != buffer->length) buffer->has_failed = true;
    }
    buffer->length = 0;
}

/* Leaves Python with all that there is to know of the file. */
static void hand_back(struct buffer *buffer) {
    empty(buffer);
    if (buffer->has_moved_pointer) call_connector("File_set_pointer", buffer->file, buffer->terms.pointer, 0, 0, 0, 0);
    if (buffer->has_terms) buffer->calls_in_row = 0;
    buffer->has_terms = false;
    buffer->has_moved_pointer = false;
}

static bool has_terms(struct buffer *buffer) {
    if (buffer->calls_under_way || buffer->has_failed) return false;
    if (buffer->has_terms) return true;
    if (++buffer->calls_in_row <= CALLS_BEFORE_BUFFERING) return false;
    if (!buffer->bytes && !(buffer->bytes = malloc(BUFFER_BYTES))) return false;
    buffer->run_end = -1;
    buffer->has_terms = call_connector("File_get_terms", buffer->file, (word)&buffer->terms, 0, 0, 0, 0) == MPI_SUCCESS;
    return buffer->has_terms;
}

static int64_t item_size(struct buffer *buffer, word datatype) {
    word handle = datatype & buffer->terms.handle_mask;
    if (buffer->datatype_generation != datatype_generation) {
        buffer->datatype_generation = datatype_generation;
        buffer->datatype_count = 0;
    }
    for (unsigned i = 0; i < buffer->datatype_count && i < KNOWN_DATATYPES; ++i) {
        if (buffer->datatypes[i].handle == handle) return buffer->datatypes[i].size;
    }
    struct datatype *known = &buffer->datatypes[buffer->datatype_count++ % KNOWN_DATATYPES];
    *known = (struct datatype){handle, 0};
    call_connector("File_get_item_size", buffer->file, handle, (word)&known->size, 0, 0, 0);
    return known->size;
}

static bool write_behind(struct buffer *buffer, int64_t position, const void *memory, int64_t size) {
    bool is_adjoining = position == buffer->run_end;
    if (!buffer->is_written || !is_adjoining || buffer->length + size > BUFFER_BYTES) empty(buffer);
    if (!buffer->length) buffer->start = position;
    buffer->is_written = true;
    memcpy(buffer->bytes + buffer->length, memory, size);
    buffer->length += size;
    if (!is_adjoining) empty(buffer);
    if (buffer->has_failed) buffer->length = 0;
    return !buffer->has_failed;
}

static bool holds(const struct buffer *buffer, int64_t position, int64_t size) {
    return !buffer->is_written && buffer->start <= position && position + size <= buffer->start + buffer->length;
}

/* It reads as far ahead as the run has come, so scattered reads fetch nothing in vain. */
static bool read_ahead(struct buffer *buffer, int64_t position, void *memory, int64_t size) {
    if (position != buffer->run_end || buffer->is_written || !buffer->length) buffer->run_start = position;
    if (!holds(buffer, position, size)) {
        int64_t wanted = position + size - buffer->run_start;
        if (wanted > BUFFER_BYTES) wanted = BUFFER_BYTES;
        empty(buffer);
        buffer->is_written = false;
        buffer->start = position;
        call_connector("File_fill_buffer", buffer->file, position, (word)buffer->bytes, wanted, (word)&buffer->length,
                       0);
        if (buffer->length < size) return false;
    }
    memcpy(memory, buffer->bytes + (position - buffer->start), size);
    return true;
}

static bool is_position(const struct buffer *buffer, int64_t offset, int64_t *position) {
    return offset >= 0 && !__builtin_mul_overflow(offset, buffer->terms.etype_size, position) &&
           *position < LARGEST_POSITION;
}

/* Gives the number of bytes moved. Whatever is long, odd or wrong gets 0, and is left to Python. */
static int64_t move(struct buffer *buffer, const struct access *access) {
    struct terms *terms = &buffer->terms;
    if (!(access->is_write ? terms->may_write : terms->may_read)) return 0;
    int64_t item = item_size(buffer, access->datatype);
    if (item > LONGEST_ACCESS) return 0;
    int64_t size = item * access->count;
    if (!size || size > LONGEST_ACCESS || size % terms->etype_size) return 0;
    int64_t position = terms->pointer;
    if (access->has_offset ? !is_position(buffer, access->offset, &position) : position >= LARGEST_POSITION) return 0;

    bool is_done = access->is_write ? write_behind(buffer, position, access->memory, size)
                                    : read_ahead(buffer, position, access->memory, size);
    if (!is_done) return 0;
    buffer->run_end = position + size;
    if (!access->has_offset) {
        terms->pointer += size;
        buffer->has_moved_pointer = true;
    }
    if (terms->is_shared && buffer->length && !holds_shared_bytes) holds_shared_bytes = true;
    return size;
}

bool access_buffer(word file, const struct access *access) {
    if (!is_allowed || !access->memory || access->count < 1 || access->count > LONGEST_ACCESS) return false;
    pthread_mutex_lock(&mutex);
    struct buffer *buffer = buffer_of(file);
    int64_t size = has_terms(buffer) ? move(buffer, access) : 0;
    word byte_type = buffer->terms.byte_type;
    if (size) ++mpiloc_usage.buffered_calls;
    pthread_mutex_unlock(&mutex);
    /* MPI_STATUS_IGNORE is 0 in Open MPI, and 1 in MPICH. */
    if (size && (uintptr_t)access->status > 1) {
        set_elements(access->status, byte_type, size, 0, 0, 0);
        set_cancelled(access->status, false, 0, 0, 0, 0);
    }
    return size;
}

bool seek_in_buffer(word file, int64_t offset, int whence) {
    int64_t position;
    if (!is_allowed || whence != MPI_SEEK_SET) return false;
    pthread_mutex_lock(&mutex);
    struct buffer *buffer = buffer_of(file);
    struct terms *terms = &buffer->terms;
    bool is_done = buffer->has_terms && (terms->may_read || terms->may_write) && is_position(buffer, offset, &position);
    if (is_done) {
        terms->pointer = position;
        buffer->has_moved_pointer = true;
    }
    pthread_mutex_unlock(&mutex);
    return is_done;
}

int call_unbuffered(const char *name, bool is_independent, WORDS) {
    word file = a;
    if (!is_allowed) return call_connector(name, a, b, c, d, e, f);
    pthread_mutex_lock(&mutex);
    struct buffer *buffer = buffer_of(file);
    hand_back(buffer);
    ++buffer->calls_under_way;
    if (!is_independent) {
        buffer->calls_in_row = 0;
        /* It may wait for other ranks, or show another handle what this one has written. */
        for (struct buffer *other = buffers; other; other = other->next) empty(other);
    }
    pthread_mutex_unlock(&mutex);
    int code = call_connector(name, a, b, c, d, e, f);
    pthread_mutex_lock(&mutex);
    /* The file's error handler may have closed it. */
    for (buffer = buffers; buffer; buffer = buffer->next) {
        if (buffer->file == file && buffer->calls_under_way) --buffer->calls_under_way;
    }
    pthread_mutex_unlock(&mutex);
    return code;
}

void forget_buffer(word file) {
    if (!is_allowed) return;
    pthread_mutex_lock(&mutex);
    for (struct buffer **link = &buffers; *link;) {
        struct buffer *buffer = *link;
        empty(buffer);
        if (buffer->file != file) {
            link = &buffer->next;
            continue;
        }
        *link = buffer->next;
        free(buffer->bytes);
        free(buffer);
    }
    pthread_mutex_unlock(&mutex);
}

void release_shared_bytes(void) {
    if (!holds_shared_bytes || is_in_connector()) return;
    pthread_mutex_lock(&mutex);
    for (struct buffer *buffer = buffers; buffer; buffer = buffer->next) {
        if (buffer->terms.is_shared) empty(buffer);
    }
    holds_shared_bytes = false;
    pthread_mutex_unlock(&mutex);
}
