/* The shipped kernels, compiled for the host. Their threads run one after the other. */
#include "fake.h"

#define KERNEL static void
#define DEVICE static inline
static u64 THREAD, THREADS;

#include "../../assets/kernels.cu"

struct kernel kernels[] = {
    {"fill", fill, "bnnpnn"},
    {"check", check, "bnnpnppn"},
    {"combine", combine, "bnsnn"},
    {"touch", touch, "bn"},
    {"spin", spin, "np"},
    {NULL},
};

void run_kernel(const struct kernel *kernel, u64 threads, const u64 *arguments) {
    const u64 *a = arguments;
    /* Side by side, all of these would take the time of one. */
    THREADS = kernel->run == spin ? 1 : threads;
    /* Backwards, since nothing may rest on an order. */
    for (THREAD = THREADS; THREAD-- > 0;)
        kernel->run(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
}
