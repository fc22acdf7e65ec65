/* Finds the MPI library that the program has loaded. libmpiloc does not link one. */
#include "mpi_library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Fixed by MPICH's ABI. */
enum { MPICH_COMM_WORLD = 0x44000000, MPICH_COMM_SELF = 0x44000001, MPICH_BYTE = 0x4c00010d };
/* Fixed by MPI 5's. */
enum { STANDARD_COMM_WORLD = 0x101 };
/* Time for rank 0 to report a problem that all the ranks have. */
enum { RANK_0_SECONDS = 3 };

struct nth {
    int left;
    const char *path;
};

static int take_nth(struct dl_phdr_info *object, size_t size, void *wanted) {
    struct nth *nth = wanted;
    (void)size;
    nth->path = object->dlpi_name;
    return nth->left-- == 0;
}

/* Python loads it locally, so every loaded object is asked. */
static void *find_mpi_library(void) {
    for (int number = 0;; ++number) {
        struct nth nth = {number, NULL};
        Dl_info owner;
        if (!dl_iterate_phdr(take_nth, &nth)) return NULL;
        void *object = dlopen(*nth.path ? nth.path : NULL, RTLD_LAZY | RTLD_NOLOAD);
        void *function = object ? dlsym(object, "PMPI_Comm_rank") : NULL;
        if (object) dlclose(object);
        if (function && dladdr(function, &owner)) return dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    }
}

void *mpi_library(void) {
    static void *_Atomic library;
    if (!library && !(library = find_mpi_library())) {
        fputs("mpiloc: the program has loaded no shared MPI library: link it dynamically\n", stderr);
        _exit(1);
    }
    return library;
}

bool is_open_mpi(void) { return dlsym(mpi_library(), "ompi_mpi_comm_world") != NULL; }

bool is_open_mpi_before_5(void) { return is_open_mpi() && !dlsym(mpi_library(), "PMPI_Session_init"); }

/* MPICH's library with its own ABI has this function too, and answers -1. */
bool has_standard_abi(void) {
    int major = -1, minor = -1;
    int (*get_version)(int *, int *) = dlsym(mpi_library(), "PMPI_Abi_get_version");
    return get_version && get_version(&major, &minor) == MPI_SUCCESS && major > 0;
}

Call *next_call(const char *name) {
    void *found = name[0] == 'P' ? NULL : dlsym(RTLD_NEXT, name);
    if (!found && !(found = dlsym(mpi_library(), name))) {
        char problem[200];
        snprintf(problem, sizeof problem, "the program calls %s, which its MPI library lacks", name);
        fail(problem);
    }
    return (Call *)found;
}

/* A program that names one of Open MPI's objects holds the copy that counts. */
static word open_mpi_object(const char *name) {
    void *global = dlsym(RTLD_DEFAULT, name);
    return (word)(global ? global : dlsym(mpi_library(), name));
}

word comm_self(void) { return is_open_mpi() ? open_mpi_object("ompi_mpi_comm_self") : MPICH_COMM_SELF; }

word comm_world(void) {
    if (has_standard_abi()) return STANDARD_COMM_WORLD;
    return is_open_mpi() ? open_mpi_object("ompi_mpi_comm_world") : MPICH_COMM_WORLD;
}

word byte_type(void) { return is_open_mpi() ? open_mpi_object("ompi_mpi_byte") : MPICH_BYTE; }

static int launched_rank(void) {
    const char *names[] = {"PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PMI_ID"};
    for (size_t i = 0; i < sizeof names / sizeof *names; ++i) {
        if (getenv(names[i])) return atoi(getenv(names[i]));
    }
    return 0;
}

void fail(const char *problem) {
    word world = comm_world();
    int size = 0;
    fflush(NULL);
    next_call("PMPI_Comm_size")(world, (word)&size, 0, 0, 0, 0);
    if (launched_rank()) sleep(RANK_0_SECONDS);
    /* Another MPI's launcher makes each process a job of its own, which rank 0 cannot end. */
    if (!launched_rank() || size > 1) fprintf(stderr, "mpiloc: %s\n", problem);
    /* The launcher drops output that it has not yet passed on, and MPI would add lines of its own. */
    usleep(100000);
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    next_call("PMPI_Abort")(world, 1, 0, 0, 0, 0);
    _exit(1);
}
