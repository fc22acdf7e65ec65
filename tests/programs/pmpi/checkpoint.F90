! checkpoint FILE STEPS: the same as checkpoint.c, through the module mpi or, with -DF08, mpi_f08.
#ifdef F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif
program checkpoint
#ifdef F08
  use mpi_f08
#else
  use mpi
#endif
  implicit none
  integer, parameter :: rows = 600, columns = 840
  integer(MPI_OFFSET_KIND), parameter :: start = 0, header_bytes = 16
  HANDLE(MPI_File) :: file
  HANDLE(MPI_Datatype) :: band
  HANDLE(MPI_Request) :: request
  logical :: is_restart
  integer(8) :: header(2) = 0, own_sum(1)
  integer, allocatable :: grid(:, :)
  integer :: rank, ranks, width, steps, row, column, error
  character(len=1000) :: path, text

  call get_command_argument(1, path)
  call get_command_argument(2, text)
  read (text, *) steps
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL, error)
  width = columns/ranks
  call MPI_Type_create_subarray(2, [columns, rows], [width, rows], [rank*width, 0], MPI_ORDER_FORTRAN, MPI_INTEGER, &
                                band, error)
  call MPI_Type_commit(band, error)
  grid = reshape([((row*columns + rank*width + column, column=0, width - 1), row=0, rows - 1)], [width, rows])

  inquire (file=path, exist=is_restart)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDWR + MPI_MODE_CREATE, MPI_INFO_NULL, file, error)
  if (is_restart) call MPI_File_read_at(file, start, header, 2, MPI_INTEGER8, MPI_STATUS_IGNORE, error)
  call MPI_File_set_view(file, header_bytes, MPI_INTEGER, band, 'native', MPI_INFO_NULL, error)
  if (is_restart) call MPI_File_read_at_all(file, start, grid, size(grid), MPI_INTEGER, MPI_STATUS_IGNORE, error)

  grid = grid + steps
  header(1) = header(1) + steps
  own_sum = sum(int(grid, 8))
  call MPI_Allreduce(own_sum, header(2:2), 1, MPI_INTEGER8, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_File_iwrite_all(file, grid, size(grid), MPI_INTEGER, request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call MPI_File_set_view(file, start, MPI_BYTE, MPI_BYTE, 'native', MPI_INFO_NULL, error)
  if (rank == 0) call MPI_File_write_at(file, start, header, 2, MPI_INTEGER8, MPI_STATUS_IGNORE, error)
  call MPI_File_close(file, error)
  if (rank == 0) print '(a, i0)', 'step ', header(1)
  call MPI_Type_free(band, error)
  call MPI_Finalize(error)
end program
