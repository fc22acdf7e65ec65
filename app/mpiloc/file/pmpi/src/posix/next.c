/* Looks up the functions of NEXT. The linker gathers them in one section, and names its two ends. */
#include "posix.h"

extern struct next __start_next_functions[], __stop_next_functions[];

bool are_all_found;

__attribute__((constructor(101))) static void find_all(void) {
    for (struct next *next = __start_next_functions; next < __stop_next_functions; ++next) {
        next->function = dlsym(RTLD_NEXT, next->name);
    }
    /* An older glibc lacks some, which is no error of the program's. */
    dlerror();
    are_all_found = true;
}
