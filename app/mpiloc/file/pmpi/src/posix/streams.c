/* C's streams. */
#include "posix.h"

#include <stdarg.h>
#include <wchar.h>

static int flags_of(const char *mode) {
    size_t letters = strcspn(mode, ",");
    int flags = *mode == 'r' ? 0 : O_CREAT | (*mode == 'w' ? O_TRUNC : O_APPEND);
    if (!*mode || !strchr("rwa", *mode)) return fail_with(EINVAL);
    if (memchr(mode, 'x', letters)) flags |= O_EXCL;
    if (memchr(mode, 'e', letters)) flags |= O_CLOEXEC;
    if (memchr(mode, '+', letters)) return flags | O_RDWR;
    return flags | (*mode == 'r' ? O_RDONLY : O_WRONLY);
}

struct cookie {
    int descriptor;
    FILE *stream;
};

static ssize_t read_stream(void *cookie, char *buffer, size_t size) {
    return read(((struct cookie *)cookie)->descriptor, buffer, size);
}

static ssize_t write_stream(void *argument, const char *data, size_t size) {
    struct cookie *cookie = argument;
    size_t done = 0;
    for (ssize_t count; done < size && (count = write(cookie->descriptor, data + done, size - done)) > 0;) done += count;
    if (done < size) mark_failed();
    /* glibc does not advance the offset that it remembers for such a stream, so it must ask again. */
    cookie->stream->_offset = -1;
    return done;
}

static int seek_stream(void *cookie, off64_t *offset, int whence) {
    *offset = lseek(((struct cookie *)cookie)->descriptor, *offset, whence);
    return *offset < 0 ? -1 : 0;
}

static int close_stream(void *cookie) {
    int descriptor = ((struct cookie *)cookie)->descriptor;
    free(cookie);
    return syscall(SYS_close, descriptor);
}

/* glibc's own streams do not call the `read` of this library, which a placeholder needs. */
EXPORTED FILE *fdopen(int descriptor, const char *mode) {
    if (kind_of(descriptor) != PLACEHOLDER) return NEXT(fdopen)(descriptor, mode);
    if (*mode == 'a') fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_APPEND);
    cookie_io_functions_t functions = {read_stream, write_stream, seek_stream, close_stream};
    struct cookie *cookie = malloc(sizeof *cookie);
    FILE *stream = cookie ? fopencookie(cookie, mode, functions) : NULL;
    if (!stream) {
        free(cookie);
        return NULL;
    }
    *cookie = (struct cookie){descriptor, stream};
    /* For `fileno`, through which C++'s streams read. */
    stream->_fileno = descriptor;
    return stream;
}

static int descriptor_of(FILE *stream) { return uses_hdfs && stream ? stream->_fileno : -1; }

/* Such a stream has no buffer for wide characters, and glibc would use one. */
static bool has_cookie(FILE *stream) {
    return uses_hdfs && (!stream->_wide_data || stream->_wide_data == (void *)-1) && is_file(stream->_fileno);
}

static int open_for_stream(const char *path, const char *mode) {
    int flags = flags_of(mode);
    int descriptor = flags < 0 ? -1 : open_hdfs(AT_FDCWD, path, flags, 0666);
    if (descriptor >= 0 && flags & O_APPEND && flags & O_WRONLY) lseek(descriptor, 0, SEEK_END);
    return descriptor;
}

EXPORTED FILE *fopen(const char *path, const char *mode) {
    if (!is_hdfs(path)) return ensure_copy_behind(path) < 0 ? NULL : NEXT(fopen)(path, mode);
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

EXPORTED int fclose(FILE *stream) {
    if (!is_file(descriptor_of(stream))) return NEXT(fclose)(stream);
    /* First, since writing may turn a placeholder into a copy. */
    int flush_error = fflush(stream) ? errno : 0;
    struct closing call = {stream, 0};
    if (close_with(close_stream_now, &call, descriptor_of(stream)) < 0) return EOF;
    return flush_error || call.error ? published(fail_with(flush_error ?: call.error)) : 0;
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
    if (!path || has_cookie(stream)) {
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

/* A program would take the failure for the end of its input. */
static void refuse_wide(void) {
    published(refuse("hdfs:", ENOTSUP, "a stream of a file above 1 MiB has no wide characters: redirect from the file"));
}

#define WIDE_CALL(type, name, parameters, arguments, failure) \
    EXPORTED type name parameters { return has_cookie(stream) ? refuse_wide(), failure : NEXT(name) arguments; }

WIDE_CALL(wint_t, fgetwc, (FILE *stream), (stream), WEOF)
WIDE_CALL(wint_t, fgetwc_unlocked, (FILE *stream), (stream), WEOF)
WIDE_CALL(wint_t, ungetwc, (wint_t letter, FILE *stream), (letter, stream), WEOF)
WIDE_CALL(wint_t, fputwc, (wchar_t letter, FILE *stream), (letter, stream), WEOF)
WIDE_CALL(wchar_t *, fgetws, (wchar_t *text, int size, FILE *stream), (text, size, stream), NULL)
WIDE_CALL(wchar_t *, fgetws_unlocked, (wchar_t *text, int size, FILE *stream), (text, size, stream), NULL)
ALIAS(getwc, fgetwc)
ALIAS(getwc_unlocked, fgetwc_unlocked)
ALIAS(putwc, fputwc)

EXPORTED wchar_t *__fgetws_chk(wchar_t *text, size_t room, int size, FILE *stream) {
    if (size > 0 && (size_t)size > room) __chk_fail();
    return fgetws(text, size, stream);
}

/* These write through a stream of glibc's own. */
int __vdprintf_chk(int descriptor, int level, const char *format, va_list values);

EXPORTED int vdprintf(int descriptor, const char *format, va_list values) {
    return published(ensure_copy(descriptor)) < 0 ? -1 : NEXT(vdprintf)(descriptor, format, values);
}

EXPORTED int __vdprintf_chk(int descriptor, int level, const char *format, va_list values) {
    return published(ensure_copy(descriptor)) < 0 ? -1 : NEXT(__vdprintf_chk)(descriptor, level, format, values);
}

EXPORTED int dprintf(int descriptor, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int count = vdprintf(descriptor, format, values);
    va_end(values);
    return count;
}

EXPORTED int __dprintf_chk(int descriptor, int level, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int count = __vdprintf_chk(descriptor, level, format, values);
    va_end(values);
    return count;
}
