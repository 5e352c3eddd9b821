/* An 8 B ping-pong with no clock in its loop: the floor for any harness. */
#include <mpi.h>
#include <stdio.h>

enum { SIZE = 8, WARMUP = 20000, TIMED = 200000 };
static _Alignas(4096) char outgoing[4096], incoming[4096];

static void rally(int rank, int count) {
    MPI_Status status;
    while (count-- > 0) {
        if (rank == 0) MPI_Send(outgoing, SIZE, MPI_CHAR, 1, 1, MPI_COMM_WORLD);
        MPI_Recv(incoming, SIZE, MPI_CHAR, 1 - rank, 1, MPI_COMM_WORLD, &status);
        if (rank == 1) MPI_Send(outgoing, SIZE, MPI_CHAR, 0, 1, MPI_COMM_WORLD);
    }
}

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    rally(rank, WARMUP);
    double start = MPI_Wtime();
    rally(rank, TIMED);
    double one_way_us = (MPI_Wtime() - start) * 1e6 / TIMED / 2;
    if (rank == 0) printf("%d %.5f\n", SIZE, one_way_us);
    return MPI_Finalize();
}
