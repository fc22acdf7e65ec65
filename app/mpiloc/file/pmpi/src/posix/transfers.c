/* Reading and writing. A copy needs no help, and a placeholder is noticed by the kernel's refusal. */
#include "posix.h"

#include <aio.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

static bool is_refused(ssize_t result, int descriptor) { return result < 0 && kind_of(descriptor) == PLACEHOLDER; }

static ssize_t read_placeholder(int descriptor, char *buffer, size_t size, off_t offset) {
    size_t done = 0;
    if (offset < 0) return fail_with(EINVAL);
    while (done < size) {
        struct request request = {.call = "read", OPENED(descriptor), .numbers = {offset + done, size - done}};
        ssize_t count = ask_for_bytes(request, buffer + done, size - done);
        if (count < 0 && !done) return -1;
        if (count <= 0) break;
        done += count;
    }
    return done;
}

/* The server answers EALREADY once the file has a copy, which may have been written since. */
static bool moves_to_copy(ssize_t result, int descriptor) {
    return result < 0 && errno == EALREADY && ensure_copy(descriptor) == 0;
}

EXPORTED ssize_t pread(int descriptor, void *buffer, size_t size, off_t offset) {
    ssize_t count = NEXT(pread)(descriptor, buffer, size, offset);
    if (!is_refused(count, descriptor)) return count;
    count = read_placeholder(descriptor, buffer, size, offset);
    return moves_to_copy(count, descriptor) ? pread(descriptor, buffer, size, offset) : count;
}
ALIAS(pread64, pread)

EXPORTED ssize_t read(int descriptor, void *buffer, size_t size) {
    ssize_t count = NEXT(read)(descriptor, buffer, size);
    if (!is_refused(count, descriptor)) return count;
    if (is_superseded(descriptor)) return ensure_copy(descriptor) < 0 ? -1 : read(descriptor, buffer, size);
    count = read_placeholder(descriptor, buffer, size, lseek(descriptor, 0, SEEK_CUR));
    if (count > 0) lseek(descriptor, count, SEEK_CUR);
    return moves_to_copy(count, descriptor) ? read(descriptor, buffer, size) : count;
}

EXPORTED ssize_t __read_chk(int descriptor, void *buffer, size_t size, size_t room) {
    if (size > room) __chk_fail();
    return read(descriptor, buffer, size);
}

EXPORTED ssize_t __pread_chk(int descriptor, void *buffer, size_t size, off_t offset, size_t room) {
    if (size > room) __chk_fail();
    return pread(descriptor, buffer, size, offset);
}
ALIAS(__pread64_chk, __pread_chk)

#define UNPACK(...) __VA_ARGS__
/* Defines a call on `descriptor` that fetches the copy if a placeholder has refused it. */
#define AGAIN_ON_COPY(type, name, checked, parameters, arguments)                                    \
    EXPORTED type name(int descriptor, UNPACK parameters) {                                          \
        type result = NEXT(name)(descriptor, UNPACK arguments);                                      \
        if (!is_refused(result, descriptor)) return result;                                          \
        return checked(ensure_copy(descriptor)) < 0 ? -1 : NEXT(name)(descriptor, UNPACK arguments); \
    }
#define READING(type, name, ...) AGAIN_ON_COPY(type, name, , __VA_ARGS__)
#define WRITING(type, name, ...) AGAIN_ON_COPY(type, name, published, __VA_ARGS__)

READING(ssize_t, readv, (const struct iovec *parts, int count), (parts, count))
READING(ssize_t, preadv, (const struct iovec *parts, int count, off_t offset), (parts, count, offset))
READING(ssize_t, preadv2, (const struct iovec *parts, int count, off_t offset, int flags), (parts, count, offset, flags))
WRITING(ssize_t, write, (const void *data, size_t size), (data, size))
WRITING(ssize_t, pwrite, (const void *data, size_t size, off_t offset), (data, size, offset))
WRITING(ssize_t, writev, (const struct iovec *parts, int count), (parts, count))
WRITING(ssize_t, pwritev, (const struct iovec *parts, int count, off_t offset), (parts, count, offset))
WRITING(ssize_t, pwritev2, (const struct iovec *parts, int count, off_t offset, int flags),
        (parts, count, offset, flags))
WRITING(int, ftruncate, (off_t size), (size))
WRITING(int, fallocate, (int mode, off_t offset, off_t length), (mode, offset, length))
ALIAS(pwrite64, pwrite)
ALIAS(preadv64, preadv)
ALIAS(pwritev64, pwritev)
ALIAS(preadv64v2, preadv2)
ALIAS(pwritev64v2, pwritev2)
ALIAS(ftruncate64, ftruncate)
ALIAS(fallocate64, fallocate)

EXPORTED int posix_fallocate(int descriptor, off_t offset, off_t length) {
    return ensure_copy(descriptor) < 0 ? errno : NEXT(posix_fallocate)(descriptor, offset, length);
}
ALIAS(posix_fallocate64, posix_fallocate)

/* A placeholder is one hole, which `cp` would skip. */
EXPORTED off_t lseek(int descriptor, off_t offset, int whence) {
    if (whence == SEEK_CUR && is_superseded(descriptor) && ensure_copy(descriptor) < 0) return -1;
    if (whence == SEEK_SET || whence == SEEK_CUR || kind_of(descriptor) != PLACEHOLDER) {
        return NEXT(lseek)(descriptor, offset, whence);
    }
    struct stat status;
    if (fstat(descriptor, &status) < 0) return -1;
    if (whence == SEEK_END) return lseek(descriptor, status.st_size + offset, SEEK_SET);
    if (whence != SEEK_DATA && whence != SEEK_HOLE) return fail_with(EINVAL);
    if (offset < 0 || offset >= status.st_size) return fail_with(ENXIO);
    return lseek(descriptor, whence == SEEK_DATA ? offset : status.st_size, SEEK_SET);
}
ALIAS(lseek64, lseek)

/* After EXDEV a caller reads and writes by itself, and needs no copy of the source. */
EXPORTED ssize_t copy_file_range(int from, off64_t *from_offset, int to, off64_t *to_offset, size_t size,
                                 unsigned flags) {
    if (kind_of(from) == PLACEHOLDER || kind_of(to) == PLACEHOLDER) return fail_with(EXDEV);
    return NEXT(copy_file_range)(from, from_offset, to, to_offset, size, flags);
}

EXPORTED ssize_t sendfile(int to, int from, off_t *offset, size_t size) {
    return ensure_copy(from) < 0 || ensure_copy(to) < 0 ? -1 : NEXT(sendfile)(to, from, offset, size);
}
ALIAS(sendfile64, sendfile)

EXPORTED ssize_t splice(int from, off64_t *from_offset, int to, off64_t *to_offset, size_t size, unsigned flags) {
    return ensure_copy(from) < 0 || ensure_copy(to) < 0 ? -1
                                                        : NEXT(splice)(from, from_offset, to, to_offset, size, flags);
}

EXPORTED int aio_read(struct aiocb *request) {
    return ensure_copy(request->aio_fildes) < 0 ? -1 : NEXT(aio_read)(request);
}
ALIAS(aio_read64, aio_read)

EXPORTED int aio_write(struct aiocb *request) {
    return ensure_copy(request->aio_fildes) < 0 ? -1 : NEXT(aio_write)(request);
}
ALIAS(aio_write64, aio_write)
