/* The MPI macros that rsmpi does not export, as functions. */
#include <mpi.h>

MPI_Datatype fabscope_char(void) { return MPI_CHAR; }

int fabscope_return_errors(MPI_Comm comm) {
    return MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
}
