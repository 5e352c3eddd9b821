/* Tagged transfers. Data moves only inside a read of the completion queue. */
#include "fake.h"

#include <sys/param.h>

#define SCRIBBLE 0xa5
#define REFUSE_EVERY 7
#define PATIENCE 1000
#define TRUNCATED 77

static size_t context_size(const struct endpoint *endpoint) {
    uint64_t mode = endpoint->rules->mode;
    return mode & FI_CONTEXT2  ? sizeof(struct fi_context2)
           : mode & FI_CONTEXT ? sizeof(struct fi_context)
                               : 0;
}

static void take_context(struct endpoint *endpoint, char *context) {
    ptrdiff_t size = context_size(endpoint);
    struct operation *other;
    if (!size)
        return;
    RULE("context-missing", context);
    TAILQ_FOREACH(other, &endpoint->operations, link)
        RULE("context-reused", other->injected || labs(context - (char *)other->context) >= size);
    memset(context, SCRIBBLE, size);
}

static size_t *queued(struct endpoint *endpoint, uint64_t direction) {
    return direction == FI_SEND ? &endpoint->sends : &endpoint->recvs;
}

/* Besides a full queue, every few posts meet a refusal that only progress lifts. */
static bool refuses(struct endpoint *endpoint, uint64_t direction) {
    const struct personality *rules = endpoint->rules;
    size_t depth = direction == FI_SEND ? rules->send_depth : rules->recv_depth;
    if (!endpoint->refusals && *queued(endpoint, direction) < depth &&
        ++endpoint->posts % REFUSE_EVERY)
        return false;
    RULE("retry-without-progress", ++endpoint->refusals < PATIENCE);
    return true;
}

static ssize_t post(struct fid_ep *fid, struct operation operation, void *descriptor) {
    struct endpoint *endpoint = (struct endpoint *)fid;
    const struct personality *rules = endpoint->rules;
    RULE("endpoint-not-enabled", endpoint->enabled);
    RULE("prefix-missing", operation.len >= endpoint->prefix);
    size_t payload = operation.len - endpoint->prefix;
    RULE("inject-too-long", !operation.injected || payload <= rules->inject_size);
    RULE("message-too-long", payload <= rules->max_message);
    RULE("tag-too-wide", operation.tag <= UINT64_MAX >> (64 - rules->tag_bits));
    RULE("address-unknown", operation.direction == FI_RECV ||
                                operation.peer - FIRST_ADDRESS < endpoint->peers->count);
    if (refuses(endpoint, operation.direction))
        return -FI_EAGAIN;

    if (operation.injected) {
        operation.buffer = memcpy(malloc(operation.len + 1), operation.buffer, operation.len);
    } else {
        operation.region =
            region_for(endpoint, descriptor, operation.buffer, operation.len, operation.direction);
        operation.region->users++;
        take_context(endpoint, operation.context);
    }
    memset(operation.buffer, SCRIBBLE, endpoint->prefix);
    struct operation *kept = NEW(struct operation);
    *kept = operation;
    TAILQ_INSERT_TAIL(&endpoint->operations, kept, link);
    ++*queued(endpoint, operation.direction);
    return 0;
}

static ssize_t post_recv(struct fid_ep *fid, void *buffer, size_t len, void *descriptor,
                         fi_addr_t source, uint64_t tag, uint64_t ignore, void *context) {
    struct operation recv = {.direction = FI_RECV, .buffer = buffer, .len = len,
                             .tag = tag, .ignore = ignore, .context = context};
    return post(fid, recv, descriptor);
}

static ssize_t post_send(struct fid_ep *fid, const void *buffer, size_t len, void *descriptor,
                         fi_addr_t peer, uint64_t tag, void *context) {
    struct operation send = {.direction = FI_SEND, .buffer = (char *)buffer, .len = len,
                             .tag = tag, .peer = peer, .context = context};
    return post(fid, send, descriptor);
}

static ssize_t inject(struct fid_ep *fid, const void *buffer, size_t len, fi_addr_t peer,
                      uint64_t tag) {
    struct operation send = {.direction = FI_SEND, .buffer = (char *)buffer, .len = len,
                             .tag = tag, .peer = peer, .injected = true};
    return post(fid, send, NULL);
}

struct fi_ops_tagged tagged_ops = {
    .size = sizeof tagged_ops, .recv = post_recv, .send = post_send, .inject = inject};

static void retire(struct endpoint *endpoint, struct operation *operation) {
    TAILQ_REMOVE(&endpoint->operations, operation, link);
    --*queued(endpoint, operation->direction);
    if (operation->injected)
        free(operation->buffer);
    else
        operation->region->users--;
    free(operation);
}

void abandon_operations(struct endpoint *endpoint) {
    struct operation *operation;
    struct message *message;
    while ((operation = TAILQ_FIRST(&endpoint->operations))) {
        require_mapped(operation->buffer, operation->len);
        retire(endpoint, operation);
    }
    while ((message = TAILQ_FIRST(&endpoint->unmatched))) {
        TAILQ_REMOVE(&endpoint->unmatched, message, link);
        free(message);
    }
}

static void match(struct endpoint *endpoint, struct operation *recv) {
    struct message *message;
    TAILQ_FOREACH(message, &endpoint->unmatched, link)
        if (!((message->tag ^ recv->tag) & ~recv->ignore))
            break;
    if (!message)
        return;
    size_t room = recv->len - endpoint->prefix;
    size_t kept = MIN(message->len, room);
    memcpy(recv->buffer + endpoint->prefix, message->bytes, kept);
    recv->len = endpoint->prefix + kept;
    recv->lost = message->len - kept;
    recv->tag = message->tag;
    recv->finished = true;
    TAILQ_REMOVE(&endpoint->unmatched, message, link);
    free(message);
}

static void progress(struct endpoint *endpoint) {
    struct message *message;
    while ((message = inbox_take(&endpoint->inbox)))
        TAILQ_INSERT_TAIL(&endpoint->unmatched, message, link);
    struct operation *operation, *next;
    for (operation = TAILQ_FIRST(&endpoint->operations); operation; operation = next) {
        next = TAILQ_NEXT(operation, link);
        RULE("region-closed-in-use", operation->injected || !operation->region->closed);
        if (operation->direction == FI_RECV) {
            match(endpoint, operation);
            continue;
        }
        inbox_append(endpoint->peers->inboxes[operation->peer - FIRST_ADDRESS], operation->tag,
                     operation->buffer + endpoint->prefix, operation->len - endpoint->prefix);
        operation->finished = true;
        if (operation->injected)
            retire(endpoint, operation);
    }
}

/* The newest is reported first. */
static struct operation *next_finished(struct endpoint *endpoint) {
    struct operation *operation;
    TAILQ_FOREACH_REVERSE(operation, &endpoint->operations, operations, link)
        if (operation->finished)
            break;
    return operation;
}

static struct fi_cq_tagged_entry report(struct endpoint *endpoint, struct operation *operation) {
    for (size_t i = 0; i < context_size(endpoint); i++)
        RULE("context-touched", ((unsigned char *)operation->context)[i] == SCRIBBLE);
    struct fi_cq_tagged_entry entry = {
        .op_context = operation->context,
        .flags = FI_TAGGED | operation->direction,
        .len = operation->direction == FI_RECV ? operation->len : 0,
        .tag = operation->tag,
    };
    retire(endpoint, operation);
    return entry;
}

/* As in the real library, a read that has entries to give makes no progress. */
static ssize_t read_queue(struct fid_cq *fid, void *entries, size_t room) {
    struct endpoint *endpoint = ((struct queue *)fid)->endpoint;
    endpoint->refusals = 0;
    if (!next_finished(endpoint))
        progress(endpoint);
    size_t count = 0, most = MIN(room, 1 + endpoint->posts % 5);
    struct operation *operation;
    while ((operation = next_finished(endpoint)) && !operation->lost && count < most)
        ((struct fi_cq_tagged_entry *)entries)[count++] = report(endpoint, operation);
    return count ? (ssize_t)count : operation && operation->lost ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *error, uint64_t flags) {
    struct endpoint *endpoint = ((struct queue *)fid)->endpoint;
    struct operation *operation = next_finished(endpoint);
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

struct fi_ops_cq queue_ops = {
    .size = sizeof queue_ops, .read = read_queue, .readerr = read_error, .strerror = explain_error};
