/* The calls that ask about a name, or change one. */
#include "posix.h"

#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <utime.h>

enum { NANOSECONDS = 1000000000, SECTOR = 512, LONGEST_NAME = 255, TRANSFER_BYTES = 1 << 20 };
/* "HDFS" */
enum { FILE_SYSTEM_TYPE = 0x48444653 };

/* With AT_EMPTY_PATH, an empty path names the descriptor itself. */
static bool find_name(int directory, const char *path, int flags, struct name *name) {
    const char *volatile given = path;
    if (flags & AT_EMPTY_PATH && (!given || !*given)) {
        *name = directory == AT_FDCWD ? NAMED(".") : OPENED(directory);
        return directory == AT_FDCWD ? is_hdfs(".") : kind_of(directory) != LOCAL;
    }
    *name = (struct name){directory, path};
    return is_on_hdfs(directory, path);
}

static int stat_hdfs(struct name name, struct stat *status) {
    struct reply reply;
    if (ask((struct request){.call = "stat", name}, &reply) < 0) return -1;
    const int64_t *found = reply.numbers;
    *status = (struct stat){.st_mode = found[0], .st_size = found[1], .st_dev = found[3], .st_ino = found[4]};
    status->st_uid = found[5];
    status->st_gid = found[6];
    status->st_nlink = found[7];
    /* Programs size their buffers by it, so it is not HDFS's block size. */
    status->st_blksize = TRANSFER_BYTES;
    status->st_blocks = (status->st_size + SECTOR - 1) / SECTOR;
    status->st_mtim = (struct timespec){found[2] / NANOSECONDS, found[2] % NANOSECONDS};
    status->st_atim = status->st_ctim = status->st_mtim;
    return 0;
}

/* Before 2.33 glibc has none of the next four functions, but only those with an x, which programs built for it call. */
EXPORTED int fstatat(int directory, const char *path, struct stat *status, int flags) {
    struct name name;
    if (find_name(directory, path, flags, &name)) return stat_hdfs(name, status);
    __typeof__(&fstatat) next = NEXT(fstatat);
    return next ? next(directory, path, status, flags) : syscall(SYS_newfstatat, directory, path, status, flags);
}

EXPORTED int stat(const char *path, struct stat *status) {
    __typeof__(&stat) next = NEXT(stat);
    return next && !is_hdfs(path) ? next(path, status) : fstatat(AT_FDCWD, path, status, 0);
}

EXPORTED int lstat(const char *path, struct stat *status) {
    __typeof__(&lstat) next = NEXT(lstat);
    return next && !is_hdfs(path) ? next(path, status) : fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

EXPORTED int fstat(int descriptor, struct stat *status) {
    if (kind_of(descriptor)) return stat_hdfs(OPENED(descriptor), status);
    __typeof__(&fstat) next = NEXT(fstat);
    return next ? next(descriptor, status) : syscall(SYS_fstat, descriptor, status);
}

#define UNUSED __attribute__((unused))
EXPORTED int __xstat(UNUSED int version, const char *path, struct stat *status) { return stat(path, status); }
EXPORTED int __lxstat(UNUSED int version, const char *path, struct stat *status) { return lstat(path, status); }
EXPORTED int __fxstat(UNUSED int version, int descriptor, struct stat *status) { return fstat(descriptor, status); }
EXPORTED int __fxstatat(UNUSED int version, int directory, const char *path, struct stat *status, int flags) {
    return fstatat(directory, path, status, flags);
}
ALIAS(stat64, stat)
ALIAS(lstat64, lstat)
ALIAS(fstat64, fstat)
ALIAS(fstatat64, fstatat)
ALIAS(__xstat64, __xstat)
ALIAS(__lxstat64, __lxstat)
ALIAS(__fxstat64, __fxstat)
ALIAS(__fxstatat64, __fxstatat)

EXPORTED int statx(int directory, const char *path, int flags, unsigned mask, struct statx *result) {
    struct name name;
    struct stat status;
    if (!find_name(directory, path, flags, &name)) return NEXT(statx)(directory, path, flags, mask, result);
    if (stat_hdfs(name, &status) < 0) return -1;
    struct statx_timestamp time = {.tv_sec = status.st_mtim.tv_sec, .tv_nsec = status.st_mtim.tv_nsec};
    *result = (struct statx){
        .stx_mask = STATX_BASIC_STATS,
        .stx_mode = status.st_mode,
        .stx_nlink = status.st_nlink,
        .stx_uid = status.st_uid,
        .stx_gid = status.st_gid,
        .stx_dev_major = major(status.st_dev),
        .stx_dev_minor = minor(status.st_dev),
        .stx_ino = status.st_ino,
        .stx_size = status.st_size,
        .stx_blocks = status.st_blocks,
        .stx_blksize = status.st_blksize,
        .stx_atime = time,
        .stx_ctime = time,
        .stx_mtime = time,
    };
    return 0;
}

static int statvfs_hdfs(struct name name, struct statvfs *result) {
    struct reply reply;
    if (ask((struct request){.call = "space", name}, &reply) < 0) return -1;
    *result = (struct statvfs){.f_bsize = PAGE, .f_frsize = PAGE, .f_namemax = LONGEST_NAME};
    result->f_blocks = reply.numbers[0] / PAGE;
    result->f_bfree = result->f_bavail = reply.numbers[1] / PAGE;
    return 0;
}

static int statfs_hdfs(struct name name, struct statfs *result) {
    struct statvfs space;
    if (statvfs_hdfs(name, &space) < 0) return -1;
    *result = (struct statfs){.f_type = FILE_SYSTEM_TYPE, .f_bsize = PAGE, .f_frsize = PAGE, .f_namelen = LONGEST_NAME};
    result->f_blocks = space.f_blocks;
    result->f_bfree = result->f_bavail = space.f_bfree;
    return 0;
}

EXPORTED int statvfs(const char *path, struct statvfs *result) {
    return is_hdfs(path) ? statvfs_hdfs(NAMED(path), result) : NEXT(statvfs)(path, result);
}
EXPORTED int fstatvfs(int descriptor, struct statvfs *result) {
    return kind_of(descriptor) ? statvfs_hdfs(OPENED(descriptor), result) : NEXT(fstatvfs)(descriptor, result);
}
EXPORTED int statfs(const char *path, struct statfs *result) {
    return is_hdfs(path) ? statfs_hdfs(NAMED(path), result) : NEXT(statfs)(path, result);
}
EXPORTED int fstatfs(int descriptor, struct statfs *result) {
    return kind_of(descriptor) ? statfs_hdfs(OPENED(descriptor), result) : NEXT(fstatfs)(descriptor, result);
}
ALIAS(fstatfs64, fstatfs)
ALIAS(statvfs64, statvfs)
ALIAS(fstatvfs64, fstatvfs)
ALIAS(statfs64, statfs)

EXPORTED long pathconf(const char *path, int limit) {
    if (!is_hdfs(path)) return NEXT(pathconf)(path, limit);
    if (limit != _PC_NAME_MAX && limit != _PC_PATH_MAX) return fail_with(EINVAL);
    return limit == _PC_NAME_MAX ? LONGEST_NAME : PATH_MAX;
}

EXPORTED int faccessat(int directory, const char *path, int mode, int flags) {
    if (is_on_hdfs(directory, path)) return ASK("access", {directory, path}, .numbers = {mode});
    return NEXT(faccessat)(directory, path, mode, flags);
}
EXPORTED int access(const char *path, int mode) {
    return is_hdfs(path) ? faccessat(AT_FDCWD, path, mode, 0) : NEXT(access)(path, mode);
}
EXPORTED int euidaccess(const char *path, int mode) {
    return is_hdfs(path) ? access(path, mode) : NEXT(euidaccess)(path, mode);
}
ALIAS(eaccess, euidaccess)

/* HDFS has no links. */
EXPORTED ssize_t readlinkat(int directory, const char *path, char *buffer, size_t size) {
    if (!is_on_hdfs(directory, path)) return NEXT(readlinkat)(directory, path, buffer, size);
    return faccessat(directory, path, F_OK, 0) < 0 ? -1 : fail_with(EINVAL);
}
EXPORTED ssize_t readlink(const char *path, char *buffer, size_t size) {
    return is_hdfs(path) ? readlinkat(AT_FDCWD, path, buffer, size) : NEXT(readlink)(path, buffer, size);
}
EXPORTED ssize_t __readlinkat_chk(int directory, const char *path, char *buffer, size_t size, size_t room) {
    if (size > room) __chk_fail();
    return readlinkat(directory, path, buffer, size);
}
EXPORTED ssize_t __readlink_chk(const char *path, char *buffer, size_t size, size_t room) {
    return __readlinkat_chk(AT_FDCWD, path, buffer, size, room);
}

EXPORTED char *canonicalize_file_name(const char *path) {
    if (!is_hdfs(path)) return NEXT(canonicalize_file_name)(path);
    char url[PATH_MAX] = "";
    return ask_for_bytes((struct request){.call = "realpath", NAMED(path)}, url, sizeof url - 1) < 0 ? NULL
                                                                                                     : strdup(url);
}
EXPORTED char *realpath(const char *path, char *result) {
    /* Before glibc 2.36, the next `realpath` is an old version that needs a buffer. */
    if (result && !is_hdfs(path)) return NEXT(realpath)(path, result);
    char *found = canonicalize_file_name(path);
    if (!found || !result) return found;
    strcpy(result, found);
    free(found);
    return result;
}
EXPORTED char *__realpath_chk(const char *path, char *result, size_t room) {
    if (room < PATH_MAX) __chk_fail();
    return realpath(path, result);
}

EXPORTED int unlinkat(int directory, const char *path, int flags) {
    if (is_on_hdfs(directory, path)) return ASK(flags & AT_REMOVEDIR ? "rmdir" : "unlink", {directory, path});
    return NEXT(unlinkat)(directory, path, flags);
}
EXPORTED int unlink(const char *path) {
    return is_hdfs(path) ? unlinkat(AT_FDCWD, path, 0) : NEXT(unlink)(path);
}
EXPORTED int rmdir(const char *path) {
    return is_hdfs(path) ? unlinkat(AT_FDCWD, path, AT_REMOVEDIR) : NEXT(rmdir)(path);
}
EXPORTED int remove(const char *path) {
    if (!is_hdfs(path)) return NEXT(remove)(path);
    int result = unlink(path);
    return result < 0 && errno == EISDIR ? rmdir(path) : result;
}

EXPORTED int renameat2(int from_directory, const char *from, int to_directory, const char *to, unsigned flags) {
    bool leaves_hdfs = is_on_hdfs(from_directory, from), enters_hdfs = is_on_hdfs(to_directory, to);
    if (!leaves_hdfs && !enters_hdfs) return NEXT(renameat2)(from_directory, from, to_directory, to, flags);
    /* `mv` and its like then copy. */
    if (leaves_hdfs != enters_hdfs) return fail_with(EXDEV);
    if (flags & ~RENAME_NOREPLACE) return fail_with(EINVAL);
    return ASK("rename", {from_directory, from}, {to_directory, to}, {!flags});
}
EXPORTED int renameat(int from_directory, const char *from, int to_directory, const char *to) {
    bool is_ours = is_on_hdfs(from_directory, from) || is_on_hdfs(to_directory, to);
    return is_ours ? renameat2(from_directory, from, to_directory, to, 0)
                   : NEXT(renameat)(from_directory, from, to_directory, to);
}
EXPORTED int rename(const char *from, const char *to) {
    return is_hdfs(from) || is_hdfs(to) ? renameat2(AT_FDCWD, from, AT_FDCWD, to, 0) : NEXT(rename)(from, to);
}

/* Python's abspath and resolve, and their like elsewhere, put the working directory before a name such as hdfs:/p. */
static bool is_mangled(const char *path) {
    const char *volatile given = path;
    const char *last = given && *given == '/' ? strrchr(given, '/') : NULL;
    return last && (!strcmp(last, "/hdfs:") || !strcmp(last, "/viewfs:"));
}

EXPORTED int mkdirat(int directory, const char *path, mode_t mode) {
    if (is_mangled(path)) return refuse(path, EINVAL, "the program has put a local directory before an HDFS name");
    if (is_on_hdfs(directory, path)) return ASK("mkdir", {directory, path}, .numbers = {mode});
    return NEXT(mkdirat)(directory, path, mode);
}
EXPORTED int mkdir(const char *path, mode_t mode) {
    return is_hdfs(path) || is_mangled(path) ? mkdirat(AT_FDCWD, path, mode) : NEXT(mkdir)(path, mode);
}

EXPORTED int truncate(const char *path, off_t size) {
    if (!is_hdfs(path)) return NEXT(truncate)(path, size);
    return size < 0 ? fail_with(EINVAL) : ASK("truncate", NAMED(path), .numbers = {size});
}
ALIAS(truncate64, truncate)

EXPORTED int fchmodat(int directory, const char *path, mode_t mode, int flags) {
    if (is_on_hdfs(directory, path)) return ASK("chmod", {directory, path}, .numbers = {mode});
    return NEXT(fchmodat)(directory, path, mode, flags);
}
EXPORTED int chmod(const char *path, mode_t mode) {
    return is_hdfs(path) ? fchmodat(AT_FDCWD, path, mode, 0) : NEXT(chmod)(path, mode);
}
EXPORTED int lchmod(const char *path, mode_t mode) {
    return is_hdfs(path) ? chmod(path, mode) : NEXT(lchmod)(path, mode);
}
EXPORTED int fchmod(int descriptor, mode_t mode) {
    return kind_of(descriptor) ? ASK("chmod", OPENED(descriptor), .numbers = {mode}) : NEXT(fchmod)(descriptor, mode);
}

/* Sets the time of the last change, in nanoseconds. -1 stands for now. */
static int set_time(struct name name, int64_t time) { return ASK("set_time", name, .numbers = {time}); }

static int set_times(struct name name, const struct timespec times[2]) {
    if (!times || times[1].tv_nsec == UTIME_NOW) return set_time(name, -1);
    if (times[1].tv_nsec == UTIME_OMIT) return ASK("access", name);
    return set_time(name, times[1].tv_sec * NANOSECONDS + times[1].tv_nsec);
}

EXPORTED int utimensat(int directory, const char *path, const struct timespec times[2], int flags) {
    if (is_on_hdfs(directory, path)) return set_times((struct name){directory, path}, times);
    return NEXT(utimensat)(directory, path, times, flags);
}
EXPORTED int futimens(int descriptor, const struct timespec times[2]) {
    return kind_of(descriptor) ? set_times(OPENED(descriptor), times) : NEXT(futimens)(descriptor, times);
}

static int set_coarse_times(struct name name, const struct timeval times[2]) {
    return set_time(name, times ? times[1].tv_sec * NANOSECONDS + times[1].tv_usec * 1000 : -1);
}

EXPORTED int utimes(const char *path, const struct timeval times[2]) {
    return is_hdfs(path) ? set_coarse_times(NAMED(path), times) : NEXT(utimes)(path, times);
}
EXPORTED int futimes(int descriptor, const struct timeval times[2]) {
    return kind_of(descriptor) ? set_coarse_times(OPENED(descriptor), times) : NEXT(futimes)(descriptor, times);
}
EXPORTED int lutimes(const char *path, const struct timeval times[2]) {
    return is_hdfs(path) ? utimes(path, times) : NEXT(lutimes)(path, times);
}
EXPORTED int utime(const char *path, const struct utimbuf *times) {
    return is_hdfs(path) ? set_time(NAMED(path), times ? times->modtime * NANOSECONDS : -1) : NEXT(utime)(path, times);
}
