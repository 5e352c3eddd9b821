/* The MPI macros that rsmpi does not export, as functions. Names are the profile's. */
#include <mpi.h>
#include <string.h>

#define NAMED(wanted, handle) \
    if (strcmp(name, wanted) == 0) return handle

MPI_Datatype fabscope_datatype(const char *name) {
    NAMED("bytes", MPI_CHAR);
    NAMED("address", MPI_AINT);
    NAMED("int8", MPI_INT8_T);
    NAMED("uint8", MPI_UINT8_T);
    NAMED("int16", MPI_INT16_T);
    NAMED("uint16", MPI_UINT16_T);
    NAMED("int32", MPI_INT32_T);
    NAMED("uint32", MPI_UINT32_T);
    NAMED("int64", MPI_INT64_T);
    NAMED("uint64", MPI_UINT64_T);
    NAMED("long", MPI_LONG);
    NAMED("unsigned-long", MPI_UNSIGNED_LONG);
    NAMED("float", MPI_FLOAT);
    NAMED("double", MPI_DOUBLE);
    NAMED("long-double", MPI_LONG_DOUBLE);
    NAMED("float-complex", MPI_C_FLOAT_COMPLEX);
    NAMED("double-complex", MPI_C_DOUBLE_COMPLEX);
    NAMED("long-double-complex", MPI_C_LONG_DOUBLE_COMPLEX);
    return MPI_DATATYPE_NULL;
}

MPI_Op fabscope_op(const char *name) {
    NAMED("min", MPI_MIN);
    NAMED("max", MPI_MAX);
    NAMED("sum", MPI_SUM);
    NAMED("prod", MPI_PROD);
    NAMED("lor", MPI_LOR);
    NAMED("land", MPI_LAND);
    NAMED("lxor", MPI_LXOR);
    NAMED("bor", MPI_BOR);
    NAMED("band", MPI_BAND);
    NAMED("bxor", MPI_BXOR);
    NAMED("read", MPI_NO_OP);
    NAMED("write", MPI_REPLACE);
    return MPI_OP_NULL;
}

void *fabscope_in_place(void) { return MPI_IN_PLACE; }
const int *fabscope_unweighted(void) { return MPI_UNWEIGHTED; }
MPI_Info fabscope_no_info(void) { return MPI_INFO_NULL; }

int fabscope_return_errors(MPI_Comm comm) {
    /* Since MPI 4, a call that has no communicator raises its errors on this one. */
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    return MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
}

int fabscope_return_window_errors(MPI_Win window) {
    return MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
}
