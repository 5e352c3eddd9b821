/* Allocations and pinned ranges. No address is used twice, so a freed one faults. */
#include "fake.h"

#include <sys/mman.h>

/* Between allocations, and what `commits("full")` still allows. */
#define GAP ((size_t)2 << 20)

struct range {
    LIST_ENTRY(range) link;
    char *start;
    size_t len;
    enum kind kind;
};

static LIST_HEAD(, range) ranges;
static size_t used, next_offset;
/* Under `commits("kept-pinned")`, a library still holds the first byte that was last unpinned. */
static char *kept;

static struct range *overlapping(const char *start, size_t len) {
    struct range *range;
    LIST_FOREACH(range, &ranges, link)
        if (start < range->start + range->len && range->start < start + len)
            break;
    return range;
}

enum kind kind_of(const void *start, size_t len) {
    struct range *range = overlapping(start, len);
    RULE("not-allocated", range || (!is_device(start) && !is_managed(start)));
    RULE("out-of-bounds", !range || ((char *)start >= range->start &&
                                     (char *)start + len <= range->start + range->len));
    return range ? range->kind : PAGEABLE;
}

static int add(char *start, size_t len, enum kind kind) {
    struct range *range = malloc(sizeof *range);
    *range = (struct range){.start = start, .len = len, .kind = kind};
    LIST_INSERT_HEAD(&ranges, range, link);
    objects++;
    return SUCCESS;
}

/* Gives its length. */
static size_t take_away(char *start, enum kind kind) {
    struct range *range = overlapping(start, 1);
    RULE("freed-wrongly", range && range->start == start && range->kind == kind);
    RULE("freed-with-work-queued", !has_queued_work());
    size_t len = range->len;
    LIST_REMOVE(range, link);
    free(range);
    objects--;
    return len;
}

static size_t capacity(void) {
    return setting("FAKE_CUDA_BYTES", 1 << 30);
}

static int allocate(char **start, size_t len, enum kind kind) {
    RULE("empty-allocation", len > 0);
    RULE("managed-beyond-the-device", kind != MANAGED || used + len <= capacity());
    if (used + len > capacity() || (commits("full") && len > GAP))
        return OUT_OF_MEMORY;
    *start = (char *)(kind == MANAGED ? MANAGED_START : DEVICE_START) + next_offset;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    RULE("addresses-taken",
         mmap(behind(*start), len, PROT_READ | PROT_WRITE, flags, -1, 0) == behind(*start));
    next_offset += (len / GAP + 2) * GAP;
    used += len;
    return add(*start, len, kind);
}

int cuMemAlloc_v2(char **start, size_t len) {
    ENTER;
    return allocate(start, len, DEVICE_MEMORY);
}

int cuMemAllocManaged(char **start, size_t len, unsigned attach) {
    ENTER;
    RULE("not-attached-globally", attach == 1);
    return allocate(start, len, MANAGED);
}

int cuMemFree_v2(char *start) {
    ENTER;
    size_t len = take_away(start, is_managed(start) ? MANAGED : DEVICE_MEMORY);
    used -= len;
    return munmap(behind(start), len);
}

int cuMemGetInfo_v2(size_t *available, size_t *total) {
    ENTER;
    *total = capacity();
    *available = capacity() - used;
    return SUCCESS;
}

int cuMemHostAlloc(char **start, size_t len, unsigned flags) {
    ENTER;
    enum { DEVICE_MAP = 2 };
    *start = malloc(len);
    return add(*start, len, flags & DEVICE_MAP ? MAPPED : REGISTERED);
}

int cuMemFreeHost(char *start) {
    ENTER;
    take_away(start, kind_of(start, 1));
    free(start);
    return SUCCESS;
}

int cuMemHostRegister_v2(char *start, size_t len, unsigned flags) {
    ENTER;
    RULE("empty-allocation", len > 0);
    if (overlapping(start, len) || (size_t)(kept - start) < len || commits("all-pinned"))
        return ALREADY_REGISTERED;
    counts.pinned += len;
    return add(start, len, REGISTERED);
}

int cuMemHostUnregister(char *start) {
    ENTER;
    size_t len = take_away(start, REGISTERED), lead = (uintptr_t)start % 4096;
    RULE("unmapped-while-pinned", msync(start - lead, lead + len, MS_ASYNC) == 0);
    kept = commits("kept-pinned") ? start : NULL;
    return SUCCESS;
}

int cuPointerSetAttribute(const void *value, int which, char *start) {
    ENTER;
    enum { SYNC_MEMOPS = 6 };
    RULE("attribute-unknown", which == SYNC_MEMOPS && (is_device(start) || is_managed(start)));
    kind_of(start, 1);
    counts.made_synchronous++;
    return SUCCESS;
}

int fake_cuda_hand_over(const void *address) {
    ENTER;
    kind_of(address, 1);
    RULE("handed-over-with-work-queued", !has_queued_work());
    return chosen_device;
}
