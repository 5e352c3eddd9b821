/* Queued work. None of it runs before its stream is synchronised, so a missing wait shows. */
#include "fake.h"

#include <unistd.h>

#define MOST_PARAMETERS 8
/* A GPU that faults has worked for this long. */
#define GOOD_CHECKS 3
#define SLOW_COPY_US 20000
#define SLOW_LAUNCH_US 5000

struct work {
    STAILQ_ENTRY(work) link;
    struct kernel *kernel;
    u64 threads, arguments[MOST_PARAMETERS];
    /* With no kernel, a copy. With no source either, zeros. */
    void *to;
    const void *from;
    size_t len;
};

STAILQ_HEAD(stream, work);

static _Thread_local struct stream *own_stream;

bool has_queued_work(void) {
    return own_stream && !STAILQ_EMPTY(own_stream);
}

int cuStreamCreate(struct stream **stream, unsigned flags) {
    ENTER;
    RULE("second-stream", !own_stream);
    own_stream = *stream = malloc(sizeof **stream);
    STAILQ_INIT(own_stream);
    objects++;
    return SUCCESS;
}

int cuStreamDestroy_v2(struct stream *stream) {
    ENTER;
    RULE("freed-with-work-queued", stream == own_stream && !has_queued_work());
    free(stream);
    own_stream = NULL;
    objects--;
    return SUCCESS;
}

static int queue(struct stream *stream, struct work work) {
    RULE("stream-of-another-thread", stream && stream == own_stream);
    struct work *kept = memcpy(malloc(sizeof work), &work, sizeof work);
    STAILQ_INSERT_TAIL(stream, kept, link);
    return SUCCESS;
}

static bool is_on_gpu(enum kind kind) {
    return kind == DEVICE_MEMORY || kind == MANAGED;
}

int cuMemcpyAsync(void *to, const void *from, size_t len, struct stream *stream) {
    ENTER;
    enum kind target = kind_of(to, len), source = kind_of(from, len);
    RULE("copy-within-the-host", is_on_gpu(target) || is_on_gpu(source));
    bool is_pageable = target == PAGEABLE || source == PAGEABLE;
    *(!is_on_gpu(target) ? &counts.to_host : is_on_gpu(source) ? &counts.within : &counts.to_device) += len;
    counts.pageable += is_pageable ? len : 0;
    bool is_lost = !is_pageable && commits(is_on_gpu(target) ? "lost-upload" : "lost-download");
    return queue(stream, (struct work){.to = to, .from = from, .len = is_lost ? 0 : len});
}

int cuMemsetD8Async(void *to, unsigned char value, size_t len, struct stream *stream) {
    ENTER;
    RULE("memset-on-the-host", is_on_gpu(kind_of(to, len)) && value == 0);
    return queue(stream, (struct work){.to = to, .len = len});
}

int cuMemPrefetchAsync(void *start, size_t len, int device, struct stream *stream) {
    ENTER;
    RULE("prefetch-not-managed", kind_of(start, len) == MANAGED);
    RULE("second-device", device == -1 || device == chosen_device);
    ++*(device == -1 ? &counts.prefetched_to_host : &counts.prefetched_to_gpu);
    return queue(stream, (struct work){.to = start});
}

int cuLaunchKernel(struct kernel *kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared,
                   struct stream *stream, u64 **arguments, void **extra) {
    ENTER;
    RULE("grid-invalid", blocks > 0 && threads >= 32 && threads <= 1024 &&
                             blocks_y * blocks_z * threads_y * threads_z == 1 && !extra);
    struct work work = {.kernel = kernel, .threads = (u64)blocks * threads};
    size_t len = 0;
    for (size_t nth = 0; kernel->parameters[nth]; nth++) {
        char role = kernel->parameters[nth];
        void *address = (void *)*arguments[nth];
        len = role == 'b' ? *arguments[nth + 1] : len;
        if (role != 'n') {
            enum kind kind = kind_of(address, role == 'p' || !len ? 1 : len);
            RULE("kernel-given-host-memory", is_on_gpu(kind) || kind == MAPPED);
        }
        work.arguments[nth] = (u64)(role == 'n' ? address : behind(address));
    }
    kernel->launches++;
    return queue(stream, work);
}

/* False if the GPU has faulted, which is for good. */
static bool run(const struct work *work) {
    static bool has_faulted;
    bool is_check = work->kernel && !strcmp(work->kernel->name, "check");
    bool is_due = is_check && work->kernel->launches > GOOD_CHECKS;
    if ((has_faulted |= is_due && commits("illegal-address")))
        return false;
    if (is_due && commits("skipped-check"))
        return true;
    if (work->from && commits("slow-copy"))
        usleep(SLOW_COPY_US);
    if (work->kernel && commits("slow-launch"))
        usleep(SLOW_LAUNCH_US);
    /* The data of a transfer that has completed is still on its way. */
    unsigned char is_late = is_due && commits("late-data"), *first = (void *)work->arguments[0];
    if (is_late)
        *first ^= 1;
    if (work->kernel)
        run_kernel(work->kernel, work->threads, work->arguments);
    else if (work->from)
        memcpy(behind(work->to), behind(work->from), work->len);
    else
        memset(behind(work->to), 0, work->len);
    if (is_late)
        *first ^= 1;
    return true;
}

int cuStreamSynchronize(struct stream *stream) {
    ENTER;
    RULE("stream-of-another-thread", stream && stream == own_stream);
    bool is_sound = true;
    for (struct work *work; (work = STAILQ_FIRST(stream)); free(work)) {
        STAILQ_REMOVE_HEAD(stream, link);
        is_sound &= run(work);
    }
    return is_sound ? SUCCESS : ILLEGAL_ADDRESS;
}
