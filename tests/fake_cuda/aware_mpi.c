/* Preloaded, this makes MPI take the stand-in's device memory in the calls below. In any other
 * call, such memory is a segmentation fault, as it is in an MPI that is not CUDA-aware. */
#include "fake.h"

#include <mpi.h>

static bool had_context;

/* A real one knows only after its start, and takes the context that was current then. */
int MPIX_Query_cuda_support(void) {
    return had_context && !commits("modest-mpi");
}

int MPI_Init_thread(int *count, char ***words, int wanted, int *granted) {
    void *driver = dlopen("libcuda.so", RTLD_NOW | RTLD_NOLOAD), *context = NULL;
    int (*current)(void **) = driver ? dlsym(driver, "cuCtxGetCurrent") : NULL;
    had_context = current && current(&context) == SUCCESS && context;
    return PMPI_Init_thread(count, words, wanted, granted);
}

#define AWARE(name, parameters, ...) \
    int MPI_##name parameters { return PMPI_##name(__VA_ARGS__); }
#define DATA int count, MPI_Datatype type
#define PEER DATA, int peer, int tag, MPI_Comm comm
#define TO_PEER reach(bytes), count, type, peer, tag, comm
#define REDUCTION const void *from, void *to, DATA, MPI_Op op
#define REDUCING reach(from), reach(to), count, type, op
#define EXCHANGE const void *from, DATA, void *to, int to_count, MPI_Datatype to_type
#define EXCHANGING reach(from), count, type, reach(to), to_count, to_type
#define ACCESS DATA, int peer, MPI_Aint at, int at_count, MPI_Datatype at_type
#define ACCESSING reach(bytes), count, type, peer, (MPI_Aint)behind((void *)at), at_count, at_type

AWARE(Send, (const void *bytes, PEER), TO_PEER)
AWARE(Recv, (void *bytes, PEER, MPI_Status *status), TO_PEER, status)
AWARE(Isend, (const void *bytes, PEER, MPI_Request *request), TO_PEER, request)
AWARE(Irecv, (void *bytes, PEER, MPI_Request *request), TO_PEER, request)
AWARE(Send_init, (const void *bytes, PEER, MPI_Request *request), TO_PEER, request)
AWARE(Recv_init, (void *bytes, PEER, MPI_Request *request), TO_PEER, request)
AWARE(Bcast, (void *bytes, DATA, int root, MPI_Comm comm), reach(bytes), count, type, root, comm)
AWARE(Reduce, (REDUCTION, int root, MPI_Comm comm), REDUCING, root, comm)
AWARE(Allreduce, (REDUCTION, MPI_Comm comm), REDUCING, comm)
AWARE(Iallreduce, (REDUCTION, MPI_Comm comm, MPI_Request *request), REDUCING, comm, request)
AWARE(Allgather, (EXCHANGE, MPI_Comm comm), EXCHANGING, comm)
AWARE(Alltoall, (EXCHANGE, MPI_Comm comm), EXCHANGING, comm)
AWARE(Put, (const void *bytes, ACCESS, MPI_Win window), ACCESSING, window)
AWARE(Get, (void *bytes, ACCESS, MPI_Win window), ACCESSING, window)
AWARE(Accumulate, (const void *bytes, ACCESS, MPI_Op op, MPI_Win window), ACCESSING, op, window)
AWARE(Fetch_and_op,
      (const void *from, void *to, MPI_Datatype type, int peer, MPI_Aint at, MPI_Op op, MPI_Win window),
      reach(from), reach(to), type, peer, (MPI_Aint)behind((void *)at), op, window)
AWARE(Win_create, (void *bytes, MPI_Aint len, int unit, MPI_Info info, MPI_Comm comm, MPI_Win *window),
      reach(bytes), len, unit, info, comm, window)
AWARE(Win_attach, (MPI_Win window, void *bytes, MPI_Aint len), window, reach(bytes), len)
AWARE(Win_detach, (MPI_Win window, const void *bytes), window, reach(bytes))
