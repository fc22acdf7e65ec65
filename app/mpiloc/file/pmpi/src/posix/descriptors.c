/* Tells the descriptors of HDFS files from others, and publishes a file when it is synced or closed. */
#include "posix.h"

#include <dirent.h>
#include <stdarg.h>
#include <sys/file.h>

_Atomic bool uses_hdfs;

static bool is_kind(long mark) { return mark >= DIRECTORY && mark <= COPY; }

enum kind kind_of(int descriptor) {
    if (!uses_hdfs) return LOCAL;
    int before = errno;
    long mark = syscall(SYS_fcntl, descriptor, F_GETSIG);
    errno = before;
    return is_kind(mark) ? mark : LOCAL;
}

ssize_t read_link(int descriptor, char *text, size_t size) {
    char link[40] = "/proc/self/cwd";
    if (descriptor != AT_FDCWD) sprintf(link, "/proc/self/fd/%d", descriptor);
    ssize_t length = syscall(SYS_readlinkat, AT_FDCWD, link, text, size - 1);
    if (length >= 0) text[length] = '\0';
    return length;
}

/* Not through opendir, which allocates. */
static void for_each_descriptor(void (*visit)(int, void *), void *argument) {
    _Alignas(struct dirent64) char entries[1024];
    int listing = syscall(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (listing < 0) return;
    for (long size; (size = syscall(SYS_getdents64, listing, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            const char *name = ((struct dirent64 *)(entries + at))->d_name;
            if (*name != '.' && atoi(name) != listing) visit(atoi(name), argument);
        }
    }
    syscall(SYS_close, listing);
}

static ino_t inode_of(int descriptor) {
    struct stat status = {0};
    syscall(SYS_fstat, descriptor, &status);
    return status.st_ino;
}

struct replacement {
    ino_t placeholder;
    int copy;
};

static void replace_placeholder(int descriptor, void *argument) {
    const struct replacement *replacement = argument;
    if (kind_of(descriptor) != PLACEHOLDER || inode_of(descriptor) != replacement->placeholder) return;
    bool closes_on_exec = syscall(SYS_fcntl, descriptor, F_GETFD) & FD_CLOEXEC;
    syscall(SYS_dup3, replacement->copy, descriptor, closes_on_exec ? O_CLOEXEC : 0);
}

/* Where a placeholder's offset stays once the copy's counts, until some process seeks in the placeholder. */
static const off_t SUPERSEDED = (off_t)1 << 62;

static off_t offset_of(int descriptor) { return syscall(SYS_lseek, descriptor, 0, SEEK_CUR); }

bool is_superseded(int descriptor) { return kind_of(descriptor) == PLACEHOLDER && offset_of(descriptor) == SUPERSEDED; }

int ensure_copy(int descriptor) {
    if (kind_of(descriptor) != PLACEHOLDER) return 0;
    struct replacement replacement = {inode_of(descriptor), -1};
    off_t offset = offset_of(descriptor);
    replacement.copy = ASK("fetch", OPENED(descriptor), .numbers = {offset == SUPERSEDED ? -1 : offset});
    /* Another thread may have been quicker. */
    if (replacement.copy < 0) return kind_of(descriptor) == COPY ? 0 : -1;
    if (kind_of(descriptor) == PLACEHOLDER) syscall(SYS_lseek, descriptor, SUPERSEDED, SEEK_SET);
    /* All its duplicates, since they share one offset. */
    for_each_descriptor(replace_placeholder, &replacement);
    syscall(SYS_close, replacement.copy);
    return 0;
}

bool can_write_copy(int descriptor) {
    return kind_of(descriptor) == COPY && (syscall(SYS_fcntl, descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

struct census {
    ino_t copy;
    int writers;
};

static void count_writer(int descriptor, void *argument) {
    struct census *census = argument;
    census->writers += can_write_copy(descriptor) && inode_of(descriptor) == census->copy;
}

int close_with(void (*action)(void *), void *argument, int descriptor) {
    if (!can_write_copy(descriptor)) {
        action(argument);
        return 0;
    }
    struct census census = {inode_of(descriptor), 0};
    for_each_descriptor(count_writer, &census);
    struct request request = {.call = "close", OPENED(descriptor), .numbers = {census.writers == 1}};
    return published(ask_after(action, argument, request, &(struct reply){0}));
}

static void close_now(void *descriptor) { syscall(SYS_close, *(int *)descriptor); }

EXPORTED int close(int descriptor) {
    return kind_of(descriptor) == COPY ? close_with(close_now, &descriptor, descriptor) : NEXT(close)(descriptor);
}

struct duplication {
    int from, to, flags, error;
};

static void duplicate_now(void *argument) {
    struct duplication *call = argument;
    call->error = NEXT(dup3)(call->from, call->to, call->flags) < 0 ? errno : 0;
}

EXPORTED int dup3(int from, int to, int flags) {
    if (!uses_hdfs) return NEXT(dup3)(from, to, flags);
    /* The standard streams are read and written inside glibc, and by programs without this library. */
    if (to <= STDERR_FILENO && ensure_copy(from) < 0) return -1;
    struct duplication call = {from, to, flags, 0};
    close_with(duplicate_now, &call, to);
    return call.error ? fail_with(call.error) : to;
}

EXPORTED int dup2(int from, int to) { return uses_hdfs && from != to ? dup3(from, to, 0) : NEXT(dup2)(from, to); }

static int sync_file(int descriptor) { return published(ASK("sync", OPENED(descriptor))); }

EXPORTED int fsync(int descriptor) {
    enum kind kind = kind_of(descriptor);
    /* The NameNode has logged a change of names when it answers. */
    if (kind == DIRECTORY) return 0;
    return kind == LOCAL ? NEXT(fsync)(descriptor) : sync_file(descriptor);
}

EXPORTED int fdatasync(int descriptor) { return kind_of(descriptor) ? fsync(descriptor) : NEXT(fdatasync)(descriptor); }

EXPORTED int syncfs(int descriptor) { return kind_of(descriptor) ? sync_file(-1) : NEXT(syncfs)(descriptor); }

EXPORTED void sync(void) {
    sync_file(-1);
    NEXT(sync)();
}

/* For MPI_File_open, which must see what this rank has written to the same file through a descriptor. */
EXPORTED int mpiloc_publish(const char *path) { return uses_hdfs ? published(ASK("sync", NAMED(path))) : 0; }

/* A lock on a copy would keep no other rank out. ENOSYS is what Lustre gives without locks, and what HDF5 goes on
 * after. */
EXPORTED int flock(int descriptor, int operation) {
    return kind_of(descriptor) ? fail_with(ENOSYS) : NEXT(flock)(descriptor, operation);
}

EXPORTED int lockf(int descriptor, int command, off_t length) {
    return kind_of(descriptor) ? fail_with(ENOSYS) : NEXT(lockf)(descriptor, command, length);
}
ALIAS(lockf64, lockf)

EXPORTED int fcntl(int descriptor, int command, ...) {
    va_list rest;
    va_start(rest, command);
    word argument = va_arg(rest, word);
    va_end(rest);
    switch (command) {
    case F_GETLK:
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_GETLK:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
        if (kind_of(descriptor)) return fail_with(ENOSYS);
        break;
    case F_GETFL:
        if (kind_of(descriptor) == PLACEHOLDER) {
            struct reply reply;
            return ask((struct request){.call = "flags", OPENED(descriptor)}, &reply) < 0 ? -1 : reply.numbers[0];
        }
        break;
    case F_SETFL:
        if (kind_of(descriptor) == PLACEHOLDER) return ASK("set_flags", OPENED(descriptor), .numbers = {(int)argument});
    }
    return NEXT(fcntl)(descriptor, command, argument);
}
ALIAS(fcntl64, fcntl)

static void close_if_written(int descriptor, void *unused) {
    (void)unused;
    if (can_write_copy(descriptor)) close(descriptor);
}

void close_copies(void) {
    if (!uses_hdfs) return;
    for_each_descriptor(close_if_written, NULL);
    /* For what was mapped, or was closed in a way that this library does not see. */
    published(ASK("release", OPENED(-1)));
}

static void at_exit(int status, void *unused) {
    (void)status, (void)unused;
    if (!uses_hdfs) return;
    /* Unlike fflush, it does not wait for a thread that is reading a stream. */
    fcloseall();
    close_copies();
}

/* A descriptor with this mark belongs to a process that has failed. */
enum { FAILURE_MARK = DIRECTORY - 1, HIGH_DESCRIPTOR = 200 };

void keep_failure_over_exec(void) {
    int before = errno;
    int event = syscall(SYS_eventfd2, 0, O_CLOEXEC);
    int kept = syscall(SYS_fcntl, event, F_DUPFD, HIGH_DESCRIPTOR);
    syscall(SYS_fcntl, kept, F_SETOWN, getpid());
    syscall(SYS_fcntl, kept, F_SETSIG, FAILURE_MARK);
    syscall(SYS_close, event);
    errno = before;
}

static void notice_inherited(int descriptor, void *unused) {
    (void)unused;
    long mark = syscall(SYS_fcntl, descriptor, F_GETSIG);
    if (is_kind(mark)) uses_hdfs = true;
    if (mark == FAILURE_MARK && syscall(SYS_fcntl, descriptor, F_GETOWN) == getpid()) mark_failed();
}

/* Registered this early, `at_exit` runs after the program's own handlers and destructors, which may still write. */
__attribute__((constructor)) static void watch_descriptors(void) {
    int before = errno;
    for_each_descriptor(notice_inherited, NULL);
    /* A program must not take a placeholder's error for the end of its input. */
    for (int standard = STDIN_FILENO; standard <= STDERR_FILENO; ++standard) {
        if (ensure_copy(standard) < 0) _exit(EXIT_FAILURE);
    }
    on_exit(at_exit, NULL);
    errno = before;
}
