/* Memory registration, and the checks on a buffer's descriptor. */
#include "fake.h"

#include <sys/mman.h>

void require_mapped(const void *buffer, size_t len) {
    uintptr_t page = (uintptr_t)behind(buffer) & -(uintptr_t)getpagesize();
    RULE("memory-freed-before-close", len == 0 || msync((void *)page, 1, MS_ASYNC) == 0);
}

static int close_region(struct fid *fid) {
    struct region *region = (struct region *)fid;
    require_mapped(region->start, region->len);
    /* A bound region has to close first, whatever is still posted. */
    RULE("region-closed-in-use", region->bound_to || !region->users);
    if (region->bound_to)
        region->bound_to->bound_regions--;
    region->closed = true;
    region->domain->users--;
    return 0;
}

static int bind_region(struct fid *fid, struct fid *endpoint, uint64_t flags) {
    struct region *region = (struct region *)fid;
    RULE("region-bound-unasked", region->domain->rules->mr_mode & FI_MR_ENDPOINT);
    region->bound_to = (struct endpoint *)endpoint;
    RULE("endpoint-not-enabled", region->bound_to->enabled);
    region->bound_to->bound_regions++;
    return 0;
}

static int control_region(struct fid *fid, int command, void *argument) {
    struct region *region = (struct region *)fid;
    if (command != FI_ENABLE)
        return -FI_ENOSYS;
    RULE("region-not-bound", region->bound_to);
    region->enabled = true;
    return 0;
}

static struct fi_ops region_ops = {.size = sizeof region_ops,
                                   .close = close_region,
                                   .bind = bind_region,
                                   .control = control_region};

static int register_any(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                        struct fid_mr **out) {
    struct domain *domain = (struct domain *)fid;
    const char *start = attr->mr_iov->iov_base;
    uint64_t key = attr->requested_key;
    int device = hand_over(start);
    RULE("interface-wrong", attr->iface == (device < 0 ? FI_HMEM_SYSTEM : FI_HMEM_CUDA));
    RULE("device-wrong", device < 0 || attr->device.cuda == device);
    RULE("device-only-wrong", !(flags & FI_HMEM_DEVICE_ONLY) == !is_device(start));
    int mr_mode = domain->rules->mr_mode;
    struct region *region = NEW(struct region), *other;
    if (mr_mode == FI_MR_BASIC || (mr_mode & FI_MR_PROV_KEY)) {
        key = (uint32_t)(uintptr_t)region | 1u << 31;
    } else {
        RULE("key-too-wide", key <= UINT32_MAX);
        SLIST_FOREACH(other, &domain->regions, link)
            RULE("key-reused", other->closed || other->fid.key != key);
    }
    *region = (struct region){
        .fid = {.fid = {FI_CLASS_MR, attr->context, &region_ops}, .mem_desc = &region->link, .key = key},
        .domain = domain,
        .start = start,
        .len = attr->mr_iov->iov_len,
        .access = attr->access,
        .iface = attr->iface,
        .enabled = !(mr_mode & FI_MR_ENDPOINT),
    };
    SLIST_INSERT_HEAD(&domain->regions, region, link);
    domain->users++;
    *out = &region->fid;
    return 0;
}

static int register_buffer(struct fid *fid, const void *start, size_t len, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **out,
                           void *context) {
    struct fi_mr_attr attr = {.mr_iov = &(struct iovec){(void *)start, len}, .iov_count = 1,
                              .access = access, .requested_key = key, .context = context};
    return register_any(fid, &attr, flags, out);
}

struct fi_ops_mr registration_ops = {
    .size = sizeof registration_ops, .reg = register_buffer, .regattr = register_any};

struct region *region_for(struct endpoint *endpoint, void *descriptor, const char *buffer,
                          size_t len, uint64_t access) {
    struct region *region;
    SLIST_FOREACH(region, &endpoint->domain->regions, link)
        if (region->fid.mem_desc == descriptor)
            break;
    RULE("descriptor-missing", region);
    RULE("descriptor-stale", !region->closed);
    RULE("descriptor-elsewhere",
         buffer >= region->start && buffer + len <= region->start + region->len);
    RULE("region-lacks-access", region->access & access);
    RULE("region-not-enabled", region->enabled);
    RULE("hmem-not-asked", region->iface == FI_HMEM_SYSTEM || (endpoint->caps & FI_HMEM));
    return region;
}

char *exposed_bytes(struct endpoint *endpoint, const struct header *request) {
    struct region *region;
    SLIST_FOREACH(region, &endpoint->domain->regions, link)
        if (!region->closed && region->fid.key == request->key)
            break;
    RULE("key-unknown", region);
    RULE("region-not-enabled", region->enabled);
    uint64_t access = (request->kind == READ ? 0 : FI_REMOTE_WRITE) |
                      (request->kind == WRITE || request->kind == UPDATE ? 0 : FI_REMOTE_READ);
    RULE("region-lacks-access", (region->access & access) == access);
    int mr_mode = endpoint->rules->mr_mode;
    bool by_address = mr_mode == FI_MR_BASIC || (mr_mode & FI_MR_VIRT_ADDR);
    uint64_t offset = request->address - (by_address ? (uintptr_t)region->start : 0);
    RULE("target-elsewhere", offset <= region->len && request->span <= region->len - offset);
    return behind(region->start + offset);
}
