/* A CUDA driver with no GPU behind it, which aborts where a real one might let a mistake pass.
 *
 * FAKE_CUDA_DEVICES  how many there are; default 2
 * FAKE_CUDA_BYTES    the memory of each; default 1 GiB
 * FAKE_CUDA_FAULT    one of the faults that `commits` is asked about
 * FAKE_CUDA_LOG      a file that gets a line of counts when a process has cleaned up */
#pragma once

#include "addresses.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define RULE(name, holds) \
    ((holds) ? (void)0 : (fprintf(stderr, "fake CUDA violation: %s\n", name), abort()))

typedef unsigned long long u64;

enum result {
    SUCCESS = 0,
    OUT_OF_MEMORY = 2,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_PTX = 218,
    NOT_FOUND = 500,
    ILLEGAL_ADDRESS = 700,
    ALREADY_REGISTERED = 712,
};

/* Pageable memory has no record. */
enum kind { PAGEABLE, DEVICE_MEMORY, MANAGED, REGISTERED, MAPPED };

struct kernel {
    const char *name;
    void (*run)();
    /* A letter for each parameter: `b` is followed by its length, and `s` is as long as the last
     * `b`. `p` is another pointer, and `n` a number. */
    const char *parameters;
    u64 launches;
};

extern struct counts {
    u64 to_device, to_host, within, pageable, pinned, prefetched_to_gpu, prefetched_to_host;
    u64 made_synchronous;
} counts;

static inline bool commits(const char *fault) {
    const char *named = getenv("FAKE_CUDA_FAULT");
    return named && !strcmp(named, fault);
}

/* devices.c */
/* Each call starts with this: it needs a current context, and holds the one lock until it returns. */
#define ENTER __attribute__((cleanup(leave), unused)) int entered = enter()
int enter(void);
void leave(int *entered);
u64 setting(const char *name, u64 otherwise);
extern int chosen_device;
/* Allocations, pinned ranges, streams and modules. */
extern int objects;

/* memory.c */
enum kind kind_of(const void *start, size_t len);

/* streams.c */
bool has_queued_work(void);

/* kernels.c */
extern struct kernel kernels[];
void run_kernel(const struct kernel *kernel, u64 threads, const u64 *arguments);
