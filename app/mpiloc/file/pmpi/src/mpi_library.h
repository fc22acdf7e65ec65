/* What mpi_library.c knows besides the functions of internal.h. */
#pragma once

#include "internal.h"

word comm_world(void);
word byte_type(void);
bool is_open_mpi_before_5(void);
/* Whether the program was built for MPI 5's ABI, whose handles and constants libmpiloc does not know. */
bool has_standard_abi(void);
