/* own_process FILE ENDING: opens FILE for writing, tells whether its process is still as it was, and ends that way. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fenv.h>
#include <locale.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void describe(char text[4096]) {
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    text += sprintf(text, "%s %d %d", setlocale(LC_ALL, NULL), fegetexcept(), handler == MPI_ERRORS_ARE_FATAL);
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        text += sprintf(text, " %p %d", (void *)action.sa_handler, sigismember(&blocked, number));
    }
}

int main(int argc, char **argv) {
    char before[4096], after[4096], message[MPI_MAX_ERROR_STRING] = "";
    int rank, length;
    MPI_File file;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    describe(before);
    int code = MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
    if (code == MPI_SUCCESS) MPI_File_write_ordered(file, "new", 3, MPI_CHAR, MPI_STATUS_IGNORE);
    else MPI_Error_string(code, message, &length);
    describe(after);
    if (rank == 0) {
        printf("%s, %s Python%s%s\n", strcmp(before, after) ? "changed" : "unchanged",
               dlsym(RTLD_DEFAULT, "Py_IsInitialized") ? "with" : "without", *message ? ": " : "", message);
        fflush(stdout);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1 && !strcmp(argv[2], "abort")) MPI_Abort(MPI_COMM_WORLD, 5);
    if (rank == 1 && !strcmp(argv[2], "exit")) exit(6);
    if (code == MPI_SUCCESS && strcmp(argv[2], "unclosed")) MPI_File_close(&file);
    MPI_Finalize();
    return 7;
}
