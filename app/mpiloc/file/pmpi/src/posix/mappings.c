/* Shared mappings, through which a program can write to a copy after it has closed the descriptor. */
#include "posix.h"

#include <stdatomic.h>
#include <sys/mman.h>

/* Where those begin. The server notices the end of any further one by itself, a moment later. */
static void *_Atomic starts[256];
static _Atomic bool has_mapped;

static bool replace_start(void *old, void *new) {
    for (size_t i = 0; i < sizeof starts / sizeof *starts; ++i) {
        if (starts[i] == old && atomic_compare_exchange_strong(&starts[i], &(void *){old}, new)) return true;
    }
    return false;
}

EXPORTED void *mmap(void *address, size_t length, int protection, int flags, int descriptor, off_t offset) {
    /* An allocator may map memory before the constructors have run, and from within dlsym. */
    if (!are_all_found) return (void *)syscall(SYS_mmap, address, length, protection, flags, descriptor, offset);
    bool has_file = !(flags & MAP_ANONYMOUS);
    if (has_file && ensure_copy(descriptor) < 0) return MAP_FAILED;
    void *start = NEXT(mmap)(address, length, protection, flags, descriptor, offset);
    if (start == MAP_FAILED || !has_file || !(flags & MAP_SHARED) || !can_write_copy(descriptor)) return start;
    if (ASK("map", OPENED(descriptor)) < 0) {
        syscall(SYS_munmap, start, length);
        return MAP_FAILED;
    }
    has_mapped = true;
    replace_start(NULL, start);
    return start;
}
ALIAS(mmap64, mmap)

EXPORTED int munmap(void *start, size_t length) {
    if (!are_all_found) return syscall(SYS_munmap, start, length);
    bool is_of_copy = has_mapped && start && replace_start(start, NULL);
    int result = NEXT(munmap)(start, length);
    return result == 0 && is_of_copy ? published(ASK("release", OPENED(-1))) : result;
}

EXPORTED int msync(void *address, size_t length, int flags) {
    int result = NEXT(msync)(address, length, flags);
    return result == 0 && has_mapped && flags & MS_SYNC ? published(ASK("sync_mapped", OPENED(-1))) : result;
}
