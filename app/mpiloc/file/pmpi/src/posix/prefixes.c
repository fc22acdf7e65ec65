/* To ROMIO, what stands before a colon only names the driver, and the rest is the file's path. So PnetCDF up to 1.12
 * steps past the colon before a POSIX call. It would then look at, and remove, a local file.
 */
#include "posix.h"

#include <link.h>
#include <sys/uio.h>

enum { LOOK_BACK = sizeof "viewfs:" - 1 };

/* Gives false if those bytes lie in a page that cannot be read. */
static bool read_before(const char *path, char bytes[LOOK_BACK]) {
    if ((uintptr_t)path % PAGE >= LOOK_BACK) return memcpy(bytes, path - LOOK_BACK, LOOK_BACK);
    struct iovec to = {bytes, LOOK_BACK}, from = {(char *)path - LOOK_BACK, LOOK_BACK};
    int before = errno;
    bool is_read = process_vm_readv(getpid(), &to, 1, &from, 1, 0) == LOOK_BACK;
    errno = before;
    return is_read;
}

static bool is_code_or_constants(const ElfW(Phdr) *segment) {
    return segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R;
}

static bool holds_address(const struct dl_phdr_info *object, uintptr_t address) {
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; ++segment) {
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (is_code_or_constants(segment) && address - start < segment->p_filesz) return true;
    }
    return false;
}

/* A static library leaves no symbol to look up, but it does leave the name of its environment variable. */
static int is_pnetcdf_with(struct dl_phdr_info *object, size_t size, void *address) {
    static const char variable[] = "PNETCDF_HINTS";
    (void)size;
    if (!holds_address(object, (uintptr_t)address) || holds_address(object, (uintptr_t)variable)) return false;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; ++segment) {
        const char *start = (const char *)object->dlpi_addr + segment->p_vaddr;
        if (is_code_or_constants(segment) && memmem(start, segment->p_filesz, variable, sizeof variable)) return true;
    }
    return false;
}

const char *with_scheme(const char *path, void *caller) {
    static const char *schemes[] = {"hdfs:", "viewfs:"};
    char bytes[LOOK_BACK];
    if (!path || *path != '/') return path;
    bool may_follow_colon = (uintptr_t)path % PAGE == 0 || path[-1] == ':';
    if (!may_follow_colon || !read_before(path, bytes)) return path;
    for (size_t i = 0; i < sizeof schemes / sizeof *schemes; ++i) {
        size_t length = strlen(schemes[i]);
        /* In other code it may be a local path, such as a literal that the linker has merged with a longer one. */
        if (!memcmp(bytes + LOOK_BACK - length, schemes[i], length) && dl_iterate_phdr(is_pnetcdf_with, caller)) {
            return path - length;
        }
    }
    return path;
}
