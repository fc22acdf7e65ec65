/* libmpiloc stands between a program and its MPI library, and takes the calls on HDFS files to Python.
 *
 * One build serves MPICH and Open MPI, so it includes no mpi.h. Every argument of the calls that it takes is a pointer
 * or an integer, and there are six at most. On 64-bit Linux each has a register of its own, so it passes six words on
 * unread. Of an int, the upper half of the word is undefined.
 */
#pragma once

#define _GNU_SOURCE 1
#include <stdbool.h>
#include <stdint.h>

typedef intptr_t word;
#define WORDS word a, word b, word c, word d, word e, word f
typedef int Call(WORDS);

#define EXPORTED __attribute__((visibility("default")))

/* Equal in both libraries. */
enum { MPI_SUCCESS = 0, MPI_THREAD_MULTIPLE = 3 };

/* mpi_library.c */
void *mpi_library(void);
bool is_open_mpi(void);
/* The MPI library's function of that name, or that of another profiling tool that lies between it and us. */
Call *next_call(const char *name);
word comm_self(void);
/* Prints one line for the whole job, and ends it. */
_Noreturn void fail(const char *problem);

/* lifetime.c */
/* Turns this process's exit status into 1, should that be 0. */
void mark_failed(void);

/* python.c */
/* Fills in a path of up to PATH_MAX bytes. Gives the problem, or NULL. */
const char *find_python(char *executable);
void start_python(void);
bool python_runs(void);
int call_python(const char *name, WORDS);

/* file_calls.c */
bool is_hdfs_file(word file);
bool is_hdfs_path(word path);

/* posix/descriptors.c */
/* Closes and publishes all that this process has written. It does not flush the streams. */
void close_copies(void);
/* Has the program that this process executes next call `mark_failed` too. */
void keep_failure_over_exec(void);
