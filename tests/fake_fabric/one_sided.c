/* Reads, writes and atomics: posting them, and serving them at the target. */
#include "fake.h"

#define LOSE_EVERY 5

static struct operation describe(enum kind kind, const void *buffer, size_t len, fi_addr_t peer,
                                 uint64_t address, uint64_t key, void *context) {
    uint64_t flags = (kind == READ || kind == WRITE ? FI_RMA : FI_ATOMIC) |
                     (kind == WRITE || kind == UPDATE ? FI_WRITE : FI_READ);
    return (struct operation){.header = {.kind = kind, .address = address, .key = key},
                              .flags = flags, .peer = peer, .buffer = (char *)buffer, .len = len,
                              .context = context};
}

static ssize_t post_read(struct fid_ep *fid, void *buffer, size_t len, void *descriptor,
                         fi_addr_t peer, uint64_t address, uint64_t key, void *context) {
    struct operation read = describe(READ, buffer, len, peer, address, key, context);
    read.result = buffer;
    return post(fid, read, descriptor);
}

static ssize_t post_write(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags) {
    struct operation write = describe(WRITE, msg->msg_iov->iov_base, msg->msg_iov->iov_len,
                                      msg->addr, msg->rma_iov->addr, msg->rma_iov->key, msg->context);
    write.header.flags = flags;
    write.header.data = msg->data;
    return post(fid, write, msg->desc[0]);
}

static ssize_t inject_write(struct fid_ep *fid, const void *buffer, size_t len, fi_addr_t peer,
                            uint64_t address, uint64_t key) {
    struct operation write = describe(WRITE, buffer, len, peer, address, key, NULL);
    write.injected = true;
    return post(fid, write, NULL);
}

static ssize_t inject_writedata(struct fid_ep *fid, const void *buffer, size_t len, uint64_t data,
                                fi_addr_t peer, uint64_t address, uint64_t key) {
    struct operation write = describe(WRITE, buffer, len, peer, address, key, NULL);
    write.injected = true;
    write.header.flags = FI_REMOTE_CQ_DATA;
    write.header.data = data;
    return post(fid, write, NULL);
}

struct fi_ops_rma rma_ops = {.size = sizeof rma_ops, .read = post_read, .writemsg = post_write,
                             .inject = inject_write, .injectdata = inject_writedata};

static int validity(enum kind kind, enum fi_datatype datatype, enum fi_op op, size_t *count) {
    *count = MOST_ELEMENTS;
    bool suits = (kind == COMPARE) == (op >= FI_CSWAP) && (kind == FETCH || op != FI_ATOMIC_READ);
    return suits && is_defined(datatype, op) ? 0 : -FI_EOPNOTSUPP;
}

#define VALIDITY(name, kind) \
    static int name(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op, size_t *count) { \
        return validity(kind, datatype, op, count); \
    }
VALIDITY(update_validity, UPDATE)
VALIDITY(fetch_validity, FETCH)
VALIDITY(compare_validity, COMPARE)

#define TARGET \
    fi_addr_t peer, uint64_t address, uint64_t key, enum fi_datatype datatype, enum fi_op op

static struct operation describe_atomic(enum kind kind, const void *buffer, size_t count, TARGET,
                                        void *context) {
    size_t most;
    RULE("atomic-not-valid", validity(kind, datatype, op, &most) == 0 && count <= most);
    struct operation atomic =
        describe(kind, buffer, count * width_of(datatype), peer, address, key, context);
    atomic.header.datatype = datatype;
    atomic.header.op = op;
    return atomic;
}

static ssize_t post_update(struct fid_ep *fid, const struct fi_msg_atomic *msg, uint64_t flags) {
    struct operation update =
        describe_atomic(UPDATE, msg->msg_iov->addr, msg->msg_iov->count, msg->addr,
                        msg->rma_iov->addr, msg->rma_iov->key, msg->datatype, msg->op, msg->context);
    update.header.flags = flags;
    return post(fid, update, msg->desc[0]);
}

static ssize_t inject_update(struct fid_ep *fid, const void *buffer, size_t count, TARGET) {
    struct operation update =
        describe_atomic(UPDATE, buffer, count, peer, address, key, datatype, op, NULL);
    update.injected = true;
    return post(fid, update, NULL);
}

static ssize_t post_compare(struct fid_ep *fid, const void *buffer, size_t count, void *descriptor,
                            const void *compare, void *compare_descriptor, void *result,
                            void *result_descriptor, TARGET, void *context) {
    struct operation atomic = describe_atomic(compare ? COMPARE : FETCH, buffer, count, peer,
                                              address, key, datatype, op, context);
    region_for((struct endpoint *)fid, result_descriptor, result, atomic.len, FI_READ);
    if (compare)
        region_for((struct endpoint *)fid, compare_descriptor, compare, atomic.len, FI_WRITE);
    atomic.compare = (char *)compare;
    atomic.result = result;
    return post(fid, atomic, descriptor);
}

static ssize_t post_fetch(struct fid_ep *fid, const void *buffer, size_t count, void *descriptor,
                          void *result, void *result_descriptor, TARGET, void *context) {
    return post_compare(fid, buffer, count, descriptor, NULL, NULL, result, result_descriptor, peer,
                        address, key, datatype, op, context);
}

struct fi_ops_atomic atomic_ops = {
    .size = sizeof atomic_ops, .writemsg = post_update, .inject = inject_update,
    .readwrite = post_fetch, .compwrite = post_compare, .writevalid = update_validity,
    .readwritevalid = fetch_validity, .compwritevalid = compare_validity};

static void modify(struct endpoint *endpoint, const struct message *request) {
    static unsigned updates;
    const struct header *header = &request->header;
    char *target = exposed_bytes(endpoint, header);
    if (header->kind == READ || (commits("lost-update") && ++updates % LOSE_EVERY == 0))
        return;
    if (header->kind == WRITE) {
        memcpy(target, request->bytes, header->span);
    } else {
        const char *compare = request->bytes + (header->kind == COMPARE ? header->span : 0);
        for (size_t at = 0; at < header->span; at += width_of(header->datatype))
            apply(header->datatype, header->op, target + at, request->bytes + at, compare + at);
    }
    if (header->span && commits("target"))
        *target ^= 1;
}

static void announce(struct endpoint *endpoint, struct message *write) {
    if (endpoint->rules->mode & FI_RX_CQ_DATA) {
        TAILQ_INSERT_TAIL(&endpoint->unmatched, write, link);
        return;
    }
    struct operation *arrival = NEW(struct operation);
    arrival->header = write->header;
    TAILQ_INSERT_TAIL(&endpoint->operations, arrival, link);
    finish(endpoint, arrival);
    free(write);
}

/* A write that nobody waits for reaches memory only when a later one is ordered after it. */
void serve(struct endpoint *endpoint, struct message *request) {
    struct header *header = &request->header;
    bool has_data = header->flags & FI_REMOTE_CQ_DATA;
    if (!header->asker && !has_data) {
        TAILQ_INSERT_TAIL(&endpoint->held, request, link);
        return;
    }
    uint64_t order = header->kind == WRITE ? FI_ORDER_RMA_WAW : FI_ORDER_ATOMIC_WAW;
    bool is_fenced = (header->flags & FI_FENCE) && (endpoint->caps & FI_FENCE);
    struct message *earlier;
    while ((is_fenced || (endpoint->order & order)) && (earlier = TAILQ_FIRST(&endpoint->held))) {
        TAILQ_REMOVE(&endpoint->held, earlier, link);
        modify(endpoint, earlier);
        free(earlier);
    }

    bool fetches = header->kind != WRITE && header->kind != UPDATE;
    struct header reply = {REPLY, .len = fetches ? header->span : 0, .asker = header->asker};
    char *fetched = memcpy(malloc(reply.len + 1), exposed_bytes(endpoint, header), reply.len);
    if (reply.len && commits("fetched"))
        *fetched ^= 1;
    modify(endpoint, request);
    if (reply.asker)
        inbox_append(inbox_of(endpoint, &header->sender), &reply, fetched);
    free(fetched);
    has_data ? announce(endpoint, request) : free(request);
}
