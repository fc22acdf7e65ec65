/* Opens descriptors. */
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

int ensure_copy_behind(const char *path) {
    int descriptor, length = 0;
    const char *volatile given = path;
    if (!uses_hdfs || !given) return 0;
    sscanf(path, "/dev/fd/%d%n", &descriptor, &length);
    sscanf(path, "/proc/self/fd/%d%n", &descriptor, &length);
    return length && !path[length] ? ensure_copy(descriptor) : 0;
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
    if (is_hdfs(path)) return open_hdfs(AT_FDCWD, path, flags, mode);
    return ensure_copy_behind(path) < 0 ? -1 : NEXT(open)(path, flags, mode);
}
ALIAS(open64, open)

EXPORTED int openat(int directory, const char *path, int flags, ...) {
    mode_t mode = MODE_AFTER(flags);
    if (is_on_hdfs(directory, path)) return open_hdfs(directory, path, flags, mode);
    return ensure_copy_behind(path) < 0 ? -1 : NEXT(openat)(directory, path, flags, mode);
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
