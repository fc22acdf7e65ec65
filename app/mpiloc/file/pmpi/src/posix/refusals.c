/* The calls that HDFS cannot serve. Passed on, they would take an hdfs: name for a local one. */
#include "posix.h"

#include <ftw.h>
#include <sys/inotify.h>
#include <sys/xattr.h>

/* Defines a call that fails if `condition` holds, and is passed on otherwise. */
#define REFUSED(type, name, parameters, arguments, condition, failure) \
    EXPORTED type name parameters { return condition ? failure : NEXT(name) arguments; }

static int no_links(const char *path) { return refuse(path, EPERM, "HDFS has no links"); }

REFUSED(int, link, (const char *from, const char *to), (from, to), is_hdfs(from) || is_hdfs(to), no_links(to))
REFUSED(int, linkat, (int from_at, const char *from, int to_at, const char *to, int flags),
        (from_at, from, to_at, to, flags), is_on_hdfs(from_at, from) || is_on_hdfs(to_at, to), no_links(to))
/* The kernel would follow a local link to an HDFS name into the local file system. */
REFUSED(int, symlink, (const char *target, const char *path), (target, path),
        is_hdfs_path((word)target) || is_hdfs(path), no_links(path))
REFUSED(int, symlinkat, (const char *target, int at, const char *path), (target, at, path),
        is_hdfs_path((word)target) || is_on_hdfs(at, path), no_links(path))

static int no_nodes(const char *path) { return refuse(path, EPERM, "HDFS has only files and directories"); }

REFUSED(int, mknod, (const char *path, mode_t mode, dev_t device), (path, mode, device), is_hdfs(path), no_nodes(path))
REFUSED(int, mknodat, (int at, const char *path, mode_t mode, dev_t device), (at, path, mode, device),
        is_on_hdfs(at, path), no_nodes(path))
REFUSED(int, mkfifo, (const char *path, mode_t mode), (path, mode), is_hdfs(path), no_nodes(path))
REFUSED(int, mkfifoat, (int at, const char *path, mode_t mode), (at, path, mode), is_on_hdfs(at, path), no_nodes(path))

/* Copying tools set the owner that a file has already. */
static int keep_owner(int at, const char *path, uid_t user, gid_t group) {
    struct stat status;
    if (fstatat(at, path, &status, *path ? 0 : AT_EMPTY_PATH) < 0) return -1;
    bool is_same = (user == (uid_t)-1 || user == status.st_uid) && (group == (gid_t)-1 || group == status.st_gid);
    return is_same ? 0 : fail_with(EPERM);
}

REFUSED(int, chown, (const char *path, uid_t user, gid_t group), (path, user, group), is_hdfs(path),
        keep_owner(AT_FDCWD, path, user, group))
REFUSED(int, lchown, (const char *path, uid_t user, gid_t group), (path, user, group), is_hdfs(path),
        keep_owner(AT_FDCWD, path, user, group))
REFUSED(int, fchown, (int file, uid_t user, gid_t group), (file, user, group), kind_of(file),
        keep_owner(file, "", user, group))
REFUSED(int, fchownat, (int at, const char *path, uid_t user, gid_t group, int flags), (at, path, user, group, flags),
        is_on_hdfs(at, path), keep_owner(at, path, user, group))

/* Without a message, since `ls` and `cp` ask for extended attributes wherever they go. */
#define ATTRIBUTE_CALLS(prefix, Subject, is_ours)                                                             \
    REFUSED(ssize_t, prefix##getxattr, (Subject of, const char *name, void *value, size_t size),              \
            (of, name, value, size), is_ours(of), fail_with(ENOTSUP))                                         \
    REFUSED(int, prefix##setxattr, (Subject of, const char *name, const void *value, size_t size, int flags), \
            (of, name, value, size, flags), is_ours(of), fail_with(ENOTSUP))                                  \
    REFUSED(ssize_t, prefix##listxattr, (Subject of, char *list, size_t size), (of, list, size), is_ours(of), \
            fail_with(ENOTSUP))                                                                               \
    REFUSED(int, prefix##removexattr, (Subject of, const char *name), (of, name), is_ours(of), fail_with(ENOTSUP))

ATTRIBUTE_CALLS(, const char *, is_hdfs)
ATTRIBUTE_CALLS(l, const char *, is_hdfs)
ATTRIBUTE_CALLS(f, int, kind_of)

/* glibc walks with its own calls, and would find nothing. */
static int no_walk(const char *path) { return refuse(path, ENOTSUP, "ftw and nftw do not work on HDFS: use opendir"); }

REFUSED(int, ftw, (const char *path, __ftw_func_t visit, int depth), (path, visit, depth), is_hdfs(path), no_walk(path))
REFUSED(int, nftw, (const char *path, __nftw_func_t visit, int depth, int flags), (path, visit, depth, flags),
        is_hdfs(path), no_walk(path))
ALIAS(ftw64, ftw)
ALIAS(nftw64, nftw)

REFUSED(int, inotify_add_watch, (int queue, const char *path, uint32_t events), (queue, path, events), is_hdfs(path),
        refuse(path, ENOTSUP, "HDFS reports no changes"))
