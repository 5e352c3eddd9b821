/* Completion queues and counters, and the lies that FAKE_FABRIC_FAULT makes them tell. */
#include "fake.h"

#include <sched.h>
#include <sys/param.h>

#define TRUNCATED 77
/* Only transfers of this length are lied about, so that a run gets as far as its checks. */
#define MARKED_LEN 100

static bool lies(const struct operation *operation, const char *field) {
    return operation->header.span == MARKED_LEN && commits(field);
}

static bool is_arrival(const struct operation *operation) {
    return operation->header.kind == WRITE && !(operation->flags & FI_WRITE);
}

void finish(struct endpoint *endpoint, struct operation *operation) {
    struct counter *counter = operation->flags & FI_RECV ? endpoint->received : endpoint->sent;
    if (counter && !is_arrival(operation))
        counter->value += lies(operation, "count") ? 0 : 1;
    operation->finished = true;
    if (operation->injected)
        retire(endpoint, operation);
}

/* The newest is reported first. */
static struct operation *next_finished(struct queue *queue, struct endpoint **endpoint) {
    struct operation *operation;
    SLIST_FOREACH(*endpoint, &queue->endpoints, on_queue)
        TAILQ_FOREACH_REVERSE(operation, &(*endpoint)->operations, operations, link)
            if (operation->finished)
                return operation;
    return NULL;
}

static struct fi_cq_tagged_entry report(struct endpoint *endpoint, struct operation *operation) {
    struct fi_cq_tagged_entry entry = {
        .op_context = (char *)operation->context + lies(operation, "context"),
        .flags = operation->flags,
        /* What a transmit's completion says of these is left open. */
        .len = 12345, .data = 12345, .tag = 12345};
    if (is_arrival(operation) || (operation->flags & FI_RECV)) {
        entry.len = is_arrival(operation) ? operation->header.span : endpoint->prefix + operation->len;
        entry.len += lies(operation, "length");
        entry.data = operation->header.data ^ lies(operation, "data");
        entry.tag = operation->header.tag ^ lies(operation, "tag");
    }
    if (is_arrival(operation))
        entry.flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
    if (lies(operation, "flags"))
        entry.flags &= ~(FI_TAGGED | FI_RMA);
    retire(endpoint, operation);
    return entry;
}

/* As in the real library, a read that has entries to give makes no progress. */
static void drive(struct queue *queue, bool always) {
    struct endpoint *endpoint;
    bool runs = always || !next_finished(queue, &endpoint);
    SLIST_FOREACH(endpoint, &queue->endpoints, on_queue) {
        endpoint->refusals = 0;
        if (runs)
            progress(endpoint);
    }
}

static ssize_t read_queue(struct fid_cq *fid, void *entries, size_t room) {
    struct queue *queue = (struct queue *)fid;
    struct endpoint *endpoint;
    struct operation *operation;
    size_t count = 0;
    drive(queue, false);
    while ((operation = next_finished(queue, &endpoint)) && !operation->lost &&
           count < MIN(room, 1 + endpoint->posts % 5)) {
        struct fi_cq_tagged_entry entry = report(endpoint, operation);
        memcpy((char *)entries + count++ * queue->entry_size, &entry, queue->entry_size);
    }
    return count ? (ssize_t)count : operation && operation->lost ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t await_queue(struct fid_cq *fid, void *entries, size_t room, const void *condition,
                           int timeout) {
    RULE("wait-object-missing", ((struct queue *)fid)->blocks);
    sched_yield();
    return read_queue(fid, entries, room);
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *error, uint64_t flags) {
    struct endpoint *endpoint;
    struct operation *operation = next_finished((struct queue *)fid, &endpoint);
    if (!operation || !operation->lost)
        return -FI_EAGAIN;
    error->olen = operation->lost;
    error->err = FI_ETRUNC;
    error->prov_errno = TRUNCATED;
    struct fi_cq_tagged_entry entry = report(endpoint, operation);
    memcpy(error, &entry, sizeof entry);
    return 1;
}

static const char *explain_error(struct fid_cq *fid, int number, const void *details, char *buffer,
                                 size_t room) {
    snprintf(buffer, room, "%s", number == TRUNCATED ? "local length error" : "unknown");
    return buffer;
}

static int close_queue(struct fid *fid) {
    struct queue *queue = (struct queue *)fid;
    return release(queue, !SLIST_EMPTY(&queue->endpoints), &queue->domain->users);
}

int open_queue(struct fid_domain *parent, struct fi_cq_attr *attr, struct fid_cq **out,
               void *context) {
    static struct fi_ops base = {.size = sizeof base, .close = close_queue};
    static struct fi_ops_cq ops = {.size = sizeof ops, .read = read_queue, .sread = await_queue,
                                   .readerr = read_error, .strerror = explain_error};
    static const size_t sizes[] = {[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
                                   [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
                                   [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
                                   [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry)};
    struct queue *queue = NEW(struct queue);
    queue->fid = (struct fid_cq){{FI_CLASS_CQ, context, &base}, &ops};
    queue->entry_size = sizes[attr->format];
    queue->blocks = attr->wait_obj != FI_WAIT_NONE;
    queue->domain = (struct domain *)parent;
    queue->domain->users++;
    *out = &queue->fid;
    return 0;
}

static uint64_t read_counter(struct fid_cntr *fid) {
    struct counter *counter = (struct counter *)fid;
    if (counter->queue)
        drive(counter->queue, true);
    return counter->value;
}

static int await_counter(struct fid_cntr *fid, uint64_t threshold, int timeout) {
    return read_counter(fid) >= threshold ? 0 : -FI_ETIMEDOUT;
}

static int close_counter(struct fid *fid) {
    struct counter *counter = (struct counter *)fid;
    return release(counter, counter->users, &counter->domain->users);
}

int open_counter(struct fid_domain *parent, struct fi_cntr_attr *attr, struct fid_cntr **out,
                 void *context) {
    static struct fi_ops base = {.size = sizeof base, .close = close_counter};
    static struct fi_ops_cntr ops = {.size = sizeof ops, .read = read_counter, .wait = await_counter};
    if (((struct domain *)parent)->rules->type != FI_EP_RDM)
        return -FI_ENOSYS;
    struct counter *counter = NEW(struct counter);
    counter->fid = (struct fid_cntr){{FI_CLASS_CNTR, context, &base}, &ops};
    counter->domain = (struct domain *)parent;
    counter->domain->users++;
    *out = &counter->fid;
    return 0;
}
