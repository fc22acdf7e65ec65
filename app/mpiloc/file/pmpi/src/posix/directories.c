/* Directories: names that are relative to one, the working directory, and listings. */
#include "posix.h"

#include <dirent.h>
#include <glob.h>
#include <pthread.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* Never cleared: a child of vfork shares it, but not the working directory. */
static _Atomic bool has_entered_hdfs;

static bool is_stand_in(int directory) {
    char link[PATH_MAX];
    int before = errno;
    bool found = read_link(directory, link, sizeof link) >= 0 && strstr(link, "/mpiloc-directory-");
    errno = before;
    return found;
}

__attribute__((constructor)) static void notice_working_directory(void) {
    if (is_stand_in(AT_FDCWD)) has_entered_hdfs = uses_hdfs = true;
}

bool is_on_hdfs(int directory, const char *path) {
    path = with_scheme(path);
    if (!path || !*path || *path == '/') return false;
    /* A walk through a local tree must not go on in HDFS when it meets an entry called `hdfs:`. */
    if (is_hdfs_path((word)path)) return directory == AT_FDCWD || strchr(path, '/') || kind_of(directory) == DIRECTORY;
    if (!uses_hdfs) return false;
    return directory == AT_FDCWD ? has_entered_hdfs && is_stand_in(AT_FDCWD) : kind_of(directory) == DIRECTORY;
}

EXPORTED int fchdir(int directory) {
    if (kind_of(directory) == DIRECTORY) has_entered_hdfs = true;
    return NEXT(fchdir)(directory);
}

/* `mkdir -p` enters each directory on its way. */
EXPORTED int chdir(const char *path) {
    if (!is_hdfs(path)) return NEXT(chdir)(path);
    int directory = open_hdfs(AT_FDCWD, path, O_PATH | O_DIRECTORY | O_CLOEXEC, 0);
    if (directory < 0) return -1;
    int result = fchdir(directory);
    syscall(SYS_close, directory);
    return result;
}

EXPORTED char *getcwd(char *buffer, size_t size) {
    if (!is_hdfs(".")) return NEXT(getcwd)(buffer, size);
    char url[PATH_MAX];
    if (!realpath(".", url)) return NULL;
    if ((buffer || size) && strlen(url) >= size) {
        errno = ERANGE;
        return NULL;
    }
    if (!buffer && !(buffer = malloc(size ?: strlen(url) + 1))) return NULL;
    return strcpy(buffer, url);
}

EXPORTED char *__getcwd_chk(char *buffer, size_t size, size_t room) {
    if (size > room) __chk_fail();
    return getcwd(buffer, size);
}

/* The entries of a directory stream, which is glibc's own on the directory's stand-in. */
struct listing {
    DIR *stream;
    /* As getdents64 gives them. Null until the first is read. */
    char *entries;
    long size, position;
    struct listing *next;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct listing *_Atomic listings;

static struct listing *find_listing(DIR *stream, bool removes) {
    if (!listings) return NULL;
    pthread_mutex_lock(&mutex);
    struct listing *previous = NULL, *found = listings;
    for (; found && found->stream != stream; found = found->next) previous = found;
    if (found && removes && previous) previous->next = found->next;
    if (found && removes && !previous) listings = found->next;
    pthread_mutex_unlock(&mutex);
    return found;
}

static int load(struct listing *listing) {
    struct reply reply;
    int result = ask((struct request){.call = "listdir", OPENED(dirfd(listing->stream))}, &reply);
    if (result < 0) return -1;
    /* A caller may copy a whole `struct dirent` from the last entry. */
    listing->entries = calloc(1, reply.numbers[0] + sizeof(struct dirent));
    listing->size = listing->entries ? syscall(SYS_pread64, result, listing->entries, reply.numbers[0], 0) : -1;
    syscall(SYS_close, result);
    return listing->size < 0 ? -1 : 0;
}

EXPORTED DIR *fdopendir(int directory) {
    if (kind_of(directory) != DIRECTORY) return NEXT(fdopendir)(directory);
    struct listing *listing = calloc(1, sizeof *listing);
    if (!listing || !(listing->stream = NEXT(fdopendir)(directory))) {
        free(listing);
        return NULL;
    }
    pthread_mutex_lock(&mutex);
    listing->next = listings;
    listings = listing;
    pthread_mutex_unlock(&mutex);
    return listing->stream;
}

/* It lists at once, since few callers tell a failure of readdir from the end. */
static DIR *open_listing(int directory, const char *path) {
    int opened = open_hdfs(directory, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
    DIR *stream = opened < 0 ? NULL : fdopendir(opened);
    if (stream && load(find_listing(stream, false)) == 0) return stream;
    int error = errno;
    if (stream) closedir(stream);
    else if (opened >= 0) close(opened);
    errno = error;
    return NULL;
}

EXPORTED DIR *opendir(const char *path) { return is_hdfs(path) ? open_listing(AT_FDCWD, path) : NEXT(opendir)(path); }

EXPORTED int closedir(DIR *stream) {
    struct listing *listing = find_listing(stream, true);
    if (listing) free(listing->entries);
    free(listing);
    return NEXT(closedir)(stream);
}

EXPORTED struct dirent *readdir(DIR *stream) {
    struct listing *listing = find_listing(stream, false);
    if (!listing) return NEXT(readdir)(stream);
    if ((!listing->entries && load(listing) < 0) || listing->position >= listing->size) return NULL;
    struct dirent *entry = (struct dirent *)(listing->entries + listing->position);
    listing->position += entry->d_reclen;
    return entry;
}
ALIAS(readdir64, readdir)

EXPORTED int readdir_r(DIR *stream, struct dirent *buffer, struct dirent **result) {
    if (!find_listing(stream, false)) return NEXT(readdir_r)(stream, buffer, result);
    errno = 0;
    struct dirent *entry = readdir(stream);
    *result = entry ? memcpy(buffer, entry, entry->d_reclen) : NULL;
    return entry ? 0 : errno;
}
ALIAS(readdir64_r, readdir_r)

EXPORTED void rewinddir(DIR *stream) {
    struct listing *listing = find_listing(stream, false);
    if (!listing) return NEXT(rewinddir)(stream);
    free(listing->entries);
    listing->entries = NULL;
    listing->position = 0;
}

EXPORTED long telldir(DIR *stream) {
    struct listing *listing = find_listing(stream, false);
    return listing ? listing->position : NEXT(telldir)(stream);
}

EXPORTED void seekdir(DIR *stream, long position) {
    struct listing *listing = find_listing(stream, false);
    if (listing) listing->position = position;
    else NEXT(seekdir)(stream, position);
}

typedef int Filter(const struct dirent *);
typedef int Order(const struct dirent **, const struct dirent **);

static int compare_by(const void *one, const void *other, void *order) {
    return ((Order *)order)((void *)one, (void *)other);
}

EXPORTED int scandirat(int directory, const char *path, struct dirent ***result, Filter *filter, Order *order) {
    if (!is_on_hdfs(directory, path)) return NEXT(scandirat)(directory, path, result, filter, order);
    DIR *stream = open_listing(directory, path);
    if (!stream) return -1;
    int count = 0;
    while (readdir(stream)) ++count;
    struct dirent **kept = malloc(count * sizeof *kept);
    seekdir(stream, 0);
    count = 0;
    for (struct dirent *entry; kept && (entry = readdir(stream));) {
        if (filter && !filter(entry)) continue;
        if ((kept[count] = malloc(entry->d_reclen))) {
            memcpy(kept[count++], entry, entry->d_reclen);
        } else {
            while (count) free(kept[--count]);
            free(kept);
            kept = NULL;
        }
    }
    closedir(stream);
    if (!kept) return fail_with(ENOMEM);
    if (order) qsort_r(kept, count, sizeof *kept, compare_by, order);
    *result = kept;
    return count;
}
ALIAS(scandirat64, scandirat)

EXPORTED int scandir(const char *path, struct dirent ***result, Filter *filter, Order *order) {
    return is_hdfs(path) ? scandirat(AT_FDCWD, path, result, filter, order)
                         : NEXT(scandir)(path, result, filter, order);
}
ALIAS(scandir64, scandir)

static void *open_for_glob(const char *path) { return opendir(path); }
static struct dirent *read_for_glob(void *stream) { return readdir(stream); }
static void close_for_glob(void *stream) { closedir(stream); }

EXPORTED int glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *result) {
    if (!is_hdfs(pattern) || flags & GLOB_ALTDIRFUNC) return NEXT(glob)(pattern, flags, on_error, result);
    result->gl_opendir = open_for_glob;
    result->gl_readdir = read_for_glob;
    result->gl_closedir = close_for_glob;
    result->gl_stat = result->gl_lstat = stat;
    return NEXT(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, result);
}
ALIAS(glob64, glob)
