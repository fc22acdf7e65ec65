/* MPI's start and end, and the process's exit status. */
#include "entry_points.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "buffering.h"
#include "mpi_library.h"
#include "report.h"

enum { MPI_THREAD_SINGLE = 0, MPI_THREAD_SERIALIZED = 2 };

static _Atomic bool is_running;

static int not_copied(WORDS) {
    (void)a, (void)b, (void)c, (void)d, (void)e;
    *(int *)f = 0;
    return MPI_SUCCESS;
}

static int before_finalize(WORDS) {
    int code = MPI_SUCCESS;
    is_running = false;
    if (python_runs()) {
        fflush(NULL);
        code = call_connector("Finalize", a, b, c, d, e, f);
    }
    write_report();
    return code;
}

/* MPI_Finalize deletes the attributes of COMM_SELF, the oldest last. So ours waits for HDF5's, which closes files. */
static void watch_finalize(void) {
    int key;
    next_call("PMPI_Comm_create_keyval")((word)not_copied, (word)before_finalize, (word)&key, 0, 0, 0);
    next_call("PMPI_Comm_set_attr")(comm_self(), key, 0, 0, 0, 0);
}

/* The connector does best with threads that call MPI, and the level cannot be raised later. But without RDMA, the
 * one-sided calls of Open MPI 4 refuse that level. */
static int thread_level(int wanted) {
    return wanted < MPI_THREAD_MULTIPLE && is_open_mpi_before_5() ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE;
}

static int init_thread(const char *name, Call *next, WORDS) {
    (void)name;
    if (has_standard_abi()) return next(a, b, c, d, e, f);
    int code = next(a, b, thread_level((int)c), d, e, f);
    if (code == MPI_SUCCESS && !is_running) {
        watch_finalize();
        allow_buffering();
    }
    is_running = code == MPI_SUCCESS;
    return code;
}

ENTRY_POINTS(Init_thread, init_thread)

static int init(const char *name, Call *init_thread, word argc, word argv) {
    if (has_standard_abi()) return next_call(name)(argc, argv, 0, 0, 0, 0);
    return init_thread(argc, argv, MPI_THREAD_SINGLE, (word)&(int){0}, 0, 0);
}

EXPORTED int MPI_Init(word argc, word argv) { return init("MPI_Init", MPI_Init_thread, argc, argv); }

EXPORTED int PMPI_Init(word argc, word argv) { return init("PMPI_Init", PMPI_Init_thread, argc, argv); }

static int abort_job(const char *name, Call *next, WORDS) {
    if (python_runs()) call_connector(name, a, b, c, d, e, f);
    return next(a, b, c, d, e, f);
}

ENTRY_POINTS(Abort, abort_job)

/* A forked child inherits it, but has not failed. */
static _Atomic pid_t failed_process;

void mark_failed(void) {
    if (failed_process != getpid()) keep_failure_over_exec();
    failed_process = getpid();
}

static bool hides_failure(int status) { return (status & 255) == 0 && failed_process == getpid(); }

/* Called again from a handler, glibc's exit runs the remaining ones, and ends with the new status. */
static void correct_status(int status, void *unused) {
    (void)unused;
    if (hides_failure(status)) exit(EXIT_FAILURE);
}

/* Registered this early, it runs after the program's own handlers and destructors, which may close files. */
__attribute__((constructor)) static void watch_exit(void) { on_exit(correct_status, NULL); }

EXPORTED void _exit(int status) {
    close_copies();
    for (;;) syscall(SYS_exit_group, hides_failure(status) ? EXIT_FAILURE : status);
}

EXPORTED void _Exit(int status) { _exit(status); }
