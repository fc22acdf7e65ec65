/* To ROMIO, what stands before a colon only names the driver, and the rest is the file's path. So MPI programs, PnetCDF
 * up to 1.12 among them, step past the colon before a POSIX call. They would then look at, and remove, a local file.
 */
#include "posix.h"

#include <link.h>
#include <sys/uio.h>

enum { PAGE = 4096, LOOK_BACK = sizeof "/viewfs:" - 1 };

/* Gives false if those bytes lie in a page that cannot be read. */
static bool read_before(const char *path, char bytes[LOOK_BACK]) {
    if ((uintptr_t)path % PAGE >= LOOK_BACK) return memcpy(bytes, path - LOOK_BACK, LOOK_BACK);
    struct iovec to = {bytes, LOOK_BACK}, from = {(char *)path - LOOK_BACK, LOOK_BACK};
    int before = errno;
    bool is_read = process_vm_readv(getpid(), &to, 1, &from, 1, 0) == LOOK_BACK;
    errno = before;
    return is_read;
}

static int is_mpi_library(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    return strstr(object->dlpi_name, "/libmpi") && !strstr(object->dlpi_name, "/libmpiloc.");
}

const char *with_scheme(const char *path) {
    static const char *schemes[] = {"hdfs:", "viewfs:"};
    char bytes[LOOK_BACK];
    if (!path || *path != '/') return path;
    bool may_follow_colon = (uintptr_t)path % PAGE == 0 || path[-1] == ':';
    if (!may_follow_colon || !read_before(path, bytes)) return path;
    for (size_t i = 0; i < sizeof schemes / sizeof *schemes; ++i) {
        size_t length = strlen(schemes[i]);
        const char *start = bytes + LOOK_BACK - length;
        /* After a slash it ends another path, in a list such as /opt/hdfs:/data. */
        if (!memcmp(start, schemes[i], length) && start[-1] != '/' && dl_iterate_phdr(is_mpi_library, NULL))
            return path - length;
    }
    return path;
}
