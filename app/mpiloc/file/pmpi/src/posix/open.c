/* Opens descriptors and streams. */
#include "posix.h"

#include <spawn.h>
#include <stdarg.h>

int __open_2(const char *path, int flags);
int __openat_2(int directory, const char *path, int flags);

int open_hdfs(int directory, const char *path, int flags, mode_t mode) {
    int descriptor = ASK("open", {directory, path}, .numbers = {flags, mode});
    if (descriptor < 0) return -1;
    if (!(flags & O_CLOEXEC)) syscall(SYS_fcntl, descriptor, F_SETFD, 0);
    /* It has taken the place of a standard stream. */
    if (descriptor <= STDERR_FILENO && ensure_copy(descriptor) < 0) {
        syscall(SYS_close, descriptor);
        return -1;
    }
    return descriptor;
}

#define MODE_AFTER(flags)                                                                              \
    ({                                                                                                 \
        va_list rest;                                                                                  \
        va_start(rest, flags);                                                                         \
        mode_t given = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0; \
        va_end(rest);                                                                                  \
        given;                                                                                         \
    })

EXPORTED int open(const char *path, int flags, ...) {
    mode_t mode = MODE_AFTER(flags);
    return is_hdfs(path) ? open_hdfs(AT_FDCWD, path, flags, mode) : NEXT(open)(path, flags, mode);
}
ALIAS(open64, open)

EXPORTED int openat(int directory, const char *path, int flags, ...) {
    mode_t mode = MODE_AFTER(flags);
    return is_on_hdfs(directory, path) ? open_hdfs(directory, path, flags, mode)
                                       : NEXT(openat)(directory, path, flags, mode);
}
ALIAS(openat64, openat)

EXPORTED int __open_2(const char *path, int flags) {
    return is_hdfs(path) && !(flags & O_CREAT) ? open(path, flags) : NEXT(__open_2)(path, flags);
}
ALIAS(__open64_2, __open_2)

EXPORTED int __openat_2(int directory, const char *path, int flags) {
    bool is_ours = is_on_hdfs(directory, path) && !(flags & O_CREAT);
    return is_ours ? openat(directory, path, flags) : NEXT(__openat_2)(directory, path, flags);
}
ALIAS(__openat64_2, __openat_2)

EXPORTED int creat(const char *path, mode_t mode) {
    return is_hdfs(path) ? open(path, O_WRONLY | O_CREAT | O_TRUNC, mode) : NEXT(creat)(path, mode);
}
ALIAS(creat64, creat)

static int flags_of(const char *mode) {
    size_t letters = strcspn(mode, ",");
    int flags = *mode == 'r' ? 0 : O_CREAT | (*mode == 'w' ? O_TRUNC : O_APPEND);
    if (!*mode || !strchr("rwa", *mode)) return fail_with(EINVAL);
    if (memchr(mode, 'x', letters)) flags |= O_EXCL;
    if (memchr(mode, 'e', letters)) flags |= O_CLOEXEC;
    if (memchr(mode, '+', letters)) return flags | O_RDWR;
    return flags | (*mode == 'r' ? O_RDONLY : O_WRONLY);
}

static ssize_t read_stream(void *descriptor, char *buffer, size_t size) { return read((word)descriptor, buffer, size); }

static ssize_t write_stream(void *descriptor, const char *data, size_t size) {
    size_t done = 0;
    for (ssize_t count; done < size && (count = write((word)descriptor, data + done, size - done)) > 0;) done += count;
    if (done < size) mark_failed();
    return done;
}

static int seek_stream(void *descriptor, off64_t *offset, int whence) {
    *offset = lseek((word)descriptor, *offset, whence);
    return *offset < 0 ? -1 : 0;
}

static int close_stream(void *descriptor) { return syscall(SYS_close, descriptor); }

/* glibc's own streams do not call the `read` of this library, which a placeholder needs. */
EXPORTED FILE *fdopen(int descriptor, const char *mode) {
    if (kind_of(descriptor) != PLACEHOLDER) return NEXT(fdopen)(descriptor, mode);
    if (*mode == 'a') fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_APPEND);
    cookie_io_functions_t functions = {read_stream, write_stream, seek_stream, close_stream};
    FILE *stream = fopencookie((void *)(word)descriptor, mode, functions);
    /* For `fileno`, through which C++'s streams read. */
    if (stream) stream->_fileno = descriptor;
    return stream;
}

static int open_for_stream(const char *path, const char *mode) {
    int flags = flags_of(mode);
    int descriptor = flags < 0 ? -1 : open_hdfs(AT_FDCWD, path, flags, 0666);
    if (descriptor >= 0 && flags & O_APPEND && flags & O_WRONLY) lseek(descriptor, 0, SEEK_END);
    return descriptor;
}

EXPORTED FILE *fopen(const char *path, const char *mode) {
    if (!is_hdfs(path)) return NEXT(fopen)(path, mode);
    int descriptor = open_for_stream(path, mode);
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, mode);
    if (descriptor >= 0 && !stream) close(descriptor);
    return stream;
}
ALIAS(fopen64, fopen)

struct closing {
    FILE *stream;
    int error;
};

static void close_stream_now(void *argument) {
    struct closing *call = argument;
    call->error = NEXT(fclose)(call->stream) ? errno : 0;
}

static int descriptor_of(FILE *stream) { return uses_hdfs && stream ? stream->_fileno : -1; }

EXPORTED int fclose(FILE *stream) {
    if (!is_file(descriptor_of(stream))) return NEXT(fclose)(stream);
    /* First, since writing may turn a placeholder into a copy. */
    int flush_error = fflush(stream) ? errno : 0;
    struct closing call = {stream, 0};
    if (close_with(close_stream_now, &call, descriptor_of(stream)) < 0) return EOF;
    return flush_error || call.error ? fail_with(flush_error ?: call.error) : 0;
}

struct reopening {
    const char *path, *mode;
    FILE *stream;
    int error;
};

static void reopen_now(void *argument) {
    struct reopening *call = argument;
    call->stream = NEXT(freopen)(call->path, call->mode, call->stream);
    call->error = errno;
}

/* glibc sets the stream up on /dev/null, and the copy then takes that descriptor's place. */
static FILE *reopen_on_hdfs(const char *path, const char *mode, FILE *stream) {
    const char *plain_modes[2][3] = {{"r", "w", "a"}, {"r+", "w+", "a+"}};
    const char *plain_mode = plain_modes[strchr(mode, '+') != NULL][(*mode == 'w') + 2 * (*mode == 'a')];
    if (!freopen("/dev/null", plain_mode, stream)) return NULL;
    int descriptor = open_for_stream(path, mode);
    if (descriptor < 0) return NULL;
    bool failed = ensure_copy(descriptor) < 0 || dup3(descriptor, fileno(stream), flags_of(mode) & O_CLOEXEC) < 0;
    syscall(SYS_close, descriptor);
    /* The stream still has the position that it had in /dev/null. */
    if (!failed && *mode == 'a' && !strchr(mode, '+')) fseek(stream, 0, SEEK_END);
    return failed ? NULL : stream;
}

EXPORTED FILE *freopen(const char *path, const char *mode, FILE *stream) {
    if (is_hdfs(path)) return reopen_on_hdfs(path, mode, stream);
    if (!is_file(descriptor_of(stream))) return NEXT(freopen)(path, mode, stream);
    /* The wide data are missing only in a stream that was opened on a placeholder, and glibc would use them. */
    if (!path || !stream->_wide_data || stream->_wide_data == (void *)-1) {
        refuse(path ?: "hdfs:", ENOTSUP, "this stream of an HDFS file cannot be reopened: use fclose and fopen");
        return NULL;
    }
    fflush(stream);
    struct reopening call = {path, mode, stream, 0};
    close_with(reopen_now, &call, descriptor_of(stream));
    errno = call.error;
    return call.stream;
}
ALIAS(freopen64, freopen)

/* Fills in the six letters before a template's suffix. */
static int randomize(char *template, int suffix) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    unsigned char random[6];
    if (suffix < 0 || strlen(template) < sizeof random + suffix) return fail_with(EINVAL);
    char *place = template + strlen(template) - suffix - sizeof random;
    if (strncmp(place, "XXXXXX", sizeof random)) return fail_with(EINVAL);
    if (syscall(SYS_getrandom, random, sizeof random, 0) < 0) return -1;
    for (size_t i = 0; i < sizeof random; ++i) place[i] = letters[random[i] % (sizeof letters - 1)];
    return 0;
}

EXPORTED int mkostemps(char *template, int suffix, int flags) {
    if (!is_hdfs(template)) return NEXT(mkostemps)(template, suffix, flags);
    return randomize(template, suffix) < 0 ? -1
                                           : open(template, (flags & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL, 0600);
}
EXPORTED int mkostemp(char *template, int flags) { return mkostemps(template, 0, flags); }
EXPORTED int mkstemps(char *template, int suffix) { return mkostemps(template, suffix, 0); }
EXPORTED int mkstemp(char *template) { return mkostemps(template, 0, 0); }
ALIAS(mkostemps64, mkostemps)
ALIAS(mkostemp64, mkostemp)
ALIAS(mkstemps64, mkstemps)
ALIAS(mkstemp64, mkstemp)

EXPORTED char *mkdtemp(char *template) {
    if (!is_hdfs(template)) return NEXT(mkdtemp)(template);
    return randomize(template, 0) < 0 || mkdir(template, 0700) < 0 ? NULL : template;
}

EXPORTED int posix_spawn_file_actions_addopen(posix_spawn_file_actions_t *actions, int descriptor, const char *path,
                                              int flags, mode_t mode) {
    if (!is_hdfs(path)) return NEXT(posix_spawn_file_actions_addopen)(actions, descriptor, path, flags, mode);
    refuse(path, ENOTSUP, "posix_spawn cannot open an HDFS file: open it first, and pass the descriptor");
    return ENOTSUP;
}
