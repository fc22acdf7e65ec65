/* To ROMIO, what stands before a colon only names the driver, and the rest is the file's path. So MPI programs, PnetCDF
 * up to 1.12 among them, step past the colon before a POSIX call. They would then look at, and remove, a local file.
 */
#include "posix.h"

#include <link.h>
#include <sys/uio.h>

enum { LOOK_BACK = sizeof "/viewfs:" - 1 };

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

static bool is_constant(const ElfW(Phdr) *segment) {
    return segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R;
}

static int has_constant_at(struct dl_phdr_info *object, size_t size, void *address) {
    (void)size;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; ++segment) {
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (is_constant(segment) && (uintptr_t)address - start < segment->p_filesz) return true;
    }
    return false;
}

/* A static library leaves no symbol to look up, but it does leave the name of its environment variable. */
static int has_pnetcdf(struct dl_phdr_info *object, size_t size, void *unused) {
    static const char variable[] = "PNETCDF_HINTS";
    (void)size, (void)unused;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; ++segment) {
        const char *start = (const char *)object->dlpi_addr + segment->p_vaddr;
        const char *found = is_constant(segment) ? memmem(start, segment->p_filesz, variable, sizeof variable) : NULL;
        if (found && found != variable) return true;
    }
    return false;
}

/* The linker makes one string of the literals "hdfs:/p" and "/p", so a constant may well be a local path. */
static bool has_stepped_past(const char *path) {
    if (dl_iterate_phdr(has_constant_at, (void *)path)) return dl_iterate_phdr(has_pnetcdf, NULL);
    return dl_iterate_phdr(is_mpi_library, NULL);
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
        /* As in the list /opt/hadoop-hdfs:/data. */
        bool ends_other_path = start[-1] == '/' || start[-1] == '-' || start[-1] == '_';
        if (!memcmp(start, schemes[i], length) && !ends_other_path && has_stepped_past(path)) return path - length;
    }
    return path;
}
