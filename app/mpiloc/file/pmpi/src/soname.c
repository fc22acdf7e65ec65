/* An empty library with MPICH's usual name, libmpi.so.12. mpi4py's wheel asks for that name, but takes its functions
 * from the program's own library, which Debian calls libmpich.so.12. */
typedef int nothing;
