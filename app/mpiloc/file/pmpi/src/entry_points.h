#pragma once

#include "internal.h"

/* Defines MPI_<name> and PMPI_<name>: Fortran's bindings, and other profiling tools, call the second.
 * `handler` gets the call's name, the function to pass it on to, and the arguments. */
#define ENTRY_POINTS(name, handler) ENTRY_POINT(MPI_##name, #name, handler) ENTRY_POINT(PMPI_##name, #name, handler)

#define ENTRY_POINT(symbol, name, handler)                       \
    static int next_##symbol(WORDS) {                            \
        static Call *_Atomic next;                               \
        if (!next) next = next_call(#symbol);                    \
        return next(a, b, c, d, e, f);                           \
    }                                                            \
    EXPORTED int symbol(WORDS) { return handler(name, next_##symbol, a, b, c, d, e, f); }
