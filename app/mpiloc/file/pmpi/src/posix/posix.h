/* The POSIX calls on hdfs: names. They go to the rank's file server, pmpi/posix/server.py, which is a process of its
 * own. So a process keeps no table of files, and a descriptor means the same after dup, fork and exec.
 *
 * These calls may come from a signal handler or after vfork, so a request to a running server allocates nothing.
 */
#pragma once

/* With either, glibc's headers would define some of these functions themselves. */
#undef _FORTIFY_SOURCE
#define __NO_INLINE__ 1
#include "../internal.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wmissing-attributes"

/* The function that ours hides, or NULL. All are looked up at the start, since a signal handler must not call dlsym. */
#define NEXT(name)                                                                                \
    ({                                                                                            \
        static struct next next __attribute__((section("next_functions"), used)) = {#name, NULL}; \
        (__typeof__(&name))(are_all_found ? next.function : dlsym(RTLD_NEXT, #name));             \
    })

struct next {
    const char *name;
    void *function;
};

enum { PAGE = 4096 };

_Noreturn void __chk_fail(void);

/* next.c */
extern bool are_all_found;

/* On 64-bit Linux, a function's 64-bit form is that same function. */
#define ALIAS(symbol, name) EXPORTED __typeof__(name) alias_##symbol __asm__(#symbol) __attribute__((alias(#name)));

/* The server marks a descriptor by the signal of F_SETSIG, which means nothing for a file. As in
 * pmpi/posix/descriptors.py. */
enum kind {
    LOCAL = 0,
    /* A directory that has been removed, so that a call which is not taken can create nothing in it. */
    DIRECTORY = 61,
    /* A large file that has no copy yet. It has the file's size, and the kernel refuses to read or write it. */
    PLACEHOLDER = 62,
    /* The local copy of a file. */
    COPY = 63,
};

/* A path, which may be relative to a directory; or with no path, the descriptor itself. */
struct name {
    int descriptor;
    const char *path;
};
#define NAMED(path) ((struct name){AT_FDCWD, path})
#define OPENED(descriptor) ((struct name){descriptor, NULL})

struct request {
    const char *call;
    struct name name, other;
    int64_t numbers[2];
};

struct reply {
    int64_t error, numbers[8];
};

/* server.c. Each gives -1 and sets errno if it fails. */
/* Gives the descriptor that comes with the reply, or else 0. */
int ask(struct request request, struct reply *reply);
#define ASK(...) ask((struct request){.call = __VA_ARGS__}, &(struct reply){0})
/* Calls `action` once the request is ready, and before it is sent. */
int ask_after(void (*action)(void *), void *argument, struct request request, struct reply *reply);
/* Reads the bytes that a request gives, and gives their number. */
ssize_t ask_for_bytes(struct request request, void *buffer, size_t size);
/* Prints the cause. */
int refuse(const char *path, int error, const char *cause);

/* descriptors.c */
/* While it is false, no descriptor needs to be looked at. */
extern _Atomic bool uses_hdfs;
enum kind kind_of(int descriptor);
bool can_write_copy(int descriptor);
/* What /proc says that a descriptor, or AT_FDCWD, refers to. */
ssize_t read_link(int descriptor, char *text, size_t size);
/* Whether another process has replaced this placeholder, and may have moved the offset that they share. */
bool is_superseded(int descriptor);
/* Puts the file's copy in the place of a placeholder. Any other descriptor stays as it is. */
int ensure_copy(int descriptor);
/* Calls `action`, which closes a descriptor of a file, and publishes that file if it was the last one. */
int close_with(void (*action)(void *), void *argument, int descriptor);

/* directories.c */
bool is_on_hdfs(int directory, const char *path);

/* prefixes.c */
/* Gives the whole name, if the path is the rest of a string that begins with one of our schemes. */
const char *with_scheme(const char *path);

/* open.c */
int open_hdfs(int directory, const char *path, int flags, mode_t mode);
/* For a path such as /dev/fd/3, through which root would read a placeholder's zeros. */
int ensure_copy_behind(const char *path);

static inline bool is_hdfs(const char *path) { return is_on_hdfs(AT_FDCWD, path); }

static inline bool is_file(int descriptor) { return kind_of(descriptor) >= PLACEHOLDER; }

/* Few programs look at a publication's result, and on HDFS all that they wrote hangs on it. */
static inline int published(int result) {
    if (result < 0) mark_failed();
    return result;
}

static inline int fail_with(int error) {
    errno = error;
    return -1;
}
