/* Short reads and writes in a row are served from a buffer, since a call into Python takes some 40 microseconds.
 *
 * Another rank must not be able to tell. So each call that could order its accesses with this rank's empties the
 * buffers first: see communication.c.
 */
#pragma once

#include "internal.h"

/* An independent, blocking read or write. */
struct access {
    bool is_write, has_offset;
    /* In etypes. */
    int64_t offset;
    void *memory;
    int64_t count;
    word datatype, status;
};

/* Called once, when MPI has started. */
void allow_buffering(void);

/* Each gives true if it has done the whole call. Otherwise the call is for `call_unbuffered`. */
bool access_buffer(word file, const struct access *access);
bool seek_in_buffer(word file, int64_t offset, int whence);

/* Any other call on an HDFS file, which is its first word. It sees all that was written before it. */
int call_unbuffered(const char *name, bool is_independent, WORDS);
void forget_buffer(word file);

/* `call_python`, for calls that use MPI: their messages are not the program's. */
int call_connector(const char *name, WORDS);
/* Whether this thread is inside such a call. */
bool is_calling_connector(void);

/* Whether a buffer holds bytes that another rank could read or change. */
extern _Atomic bool holds_shared_bytes;
void release_shared_bytes(void);

/* A datatype's handle may now come to mean another type. */
void forget_datatypes(void);
