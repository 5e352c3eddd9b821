/* The life of an operation, from its posting on. Data moves only inside a read of the completion queue. */
#include "fake.h"

#define SCRIBBLE 0xa5
#define REFUSE_EVERY 7
#define PATIENCE 1000
#define LOSE_EVERY 37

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
        RULE("context-reused", !other->context || labs(context - (char *)other->context) >= size);
    memset(context, SCRIBBLE, size);
}

static size_t *queued(struct endpoint *endpoint, uint64_t flags) {
    return flags & FI_RECV ? &endpoint->recvs : &endpoint->sends;
}

/* Besides a full queue, every few posts meet a refusal that only progress lifts. */
static bool refuses(struct endpoint *endpoint, uint64_t flags) {
    const struct personality *rules = endpoint->rules;
    size_t depth = flags & FI_RECV ? rules->recv_depth : rules->send_depth;
    if (!endpoint->refusals && *queued(endpoint, flags) < depth &&
        ++endpoint->posts % REFUSE_EVERY)
        return false;
    RULE("retry-without-progress", ++endpoint->refusals < PATIENCE);
    return true;
}

static bool knows(const struct endpoint *endpoint, fi_addr_t peer) {
    return endpoint->peers ? peer - FIRST_ADDRESS < endpoint->peers->count : endpoint->is_connected;
}

ssize_t post(struct fid_ep *fid, struct operation operation, void *descriptor) {
    struct endpoint *endpoint = (struct endpoint *)fid;
    const struct personality *rules = endpoint->rules;
    RULE("endpoint-not-enabled", endpoint->enabled);
    RULE("capability-not-asked", operation.flags & endpoint->caps & ~(FI_SEND | FI_RECV));
    RULE("prefix-missing",
         !endpoint->prefix || operation.prefix || !(operation.flags & (FI_SEND | FI_RECV)));
    RULE("inject-too-long", !operation.injected || operation.len <= rules->inject_size);
    RULE("message-too-long", operation.len <= rules->max_message);
    RULE("tag-too-wide", operation.header.tag <= UINT64_MAX >> (64 - rules->tag_bits));
    RULE("data-too-wide", rules->cq_data_size == 8 ||
                              operation.header.data >> 8 * rules->cq_data_size == 0);
    RULE("address-unknown", (operation.flags & FI_RECV) || knows(endpoint, operation.peer));
    if (refuses(endpoint, operation.flags))
        return -FI_EAGAIN;

    if (operation.injected) {
        RULE("inject-from-device", hand_over(operation.buffer) < 0);
        operation.buffer = memcpy(malloc(operation.len + 1), operation.buffer, operation.len);
    } else {
        uint64_t access = operation.flags & (FI_SEND | FI_RECV | FI_READ | FI_WRITE);
        operation.region = region_for(endpoint, descriptor, operation.buffer, operation.len, access);
        operation.region->users++;
        take_context(endpoint, operation.context);
        operation.buffer = reach(operation.buffer);
        operation.compare = reach(operation.compare);
        operation.result = reach(operation.result);
    }
    if (operation.prefix)
        memset(operation.prefix, SCRIBBLE, endpoint->prefix);
    struct operation *kept = NEW(struct operation);
    *kept = operation;
    TAILQ_INSERT_TAIL(&endpoint->operations, kept, link);
    ++*queued(endpoint, operation.flags);
    return 0;
}

void retire(struct endpoint *endpoint, struct operation *operation) {
    TAILQ_REMOVE(&endpoint->operations, operation, link);
    if (operation->region || operation->injected)
        --*queued(endpoint, operation->flags);
    if (operation->injected)
        free(operation->buffer);
    if (operation->region)
        operation->region->users--;
    for (size_t i = 0; operation->finished && operation->region && i < context_size(endpoint); i++)
        RULE("context-touched", ((unsigned char *)operation->context)[i] == SCRIBBLE);
    free(operation);
}

void abandon_operations(struct endpoint *endpoint) {
    struct operation *operation;
    struct message *message;
    while ((operation = TAILQ_FIRST(&endpoint->operations))) {
        require_mapped(operation->buffer, operation->len);
        retire(endpoint, operation);
    }
    TAILQ_CONCAT(&endpoint->unmatched, &endpoint->held, link);
    while ((message = TAILQ_FIRST(&endpoint->unmatched))) {
        TAILQ_REMOVE(&endpoint->unmatched, message, link);
        free(message);
    }
}

int inbox_of(struct endpoint *endpoint, const struct inbox_name *sender) {
    for (size_t i = 0; endpoint->peers && i < endpoint->peers->count; i++)
        if (!memcmp(&endpoint->peers->names[i], sender, sizeof *sender))
            return endpoint->peers->inboxes[i];
    return endpoint->connection;
}

static void transmit(struct endpoint *endpoint, struct operation *operation) {
    static unsigned datagrams;
    struct header *header = &operation->header;
    bool waits = operation->result || (header->flags & FI_DELIVERY_COMPLETE);
    header->sender = endpoint->inbox.name;
    header->asker = waits ? operation : NULL;
    header->span = operation->len;
    header->len = header->kind == READ ? 0 : operation->len * (operation->compare ? 2 : 1);
    char *bytes = malloc(2 * operation->len + 1);
    memcpy(bytes, operation->buffer, operation->len);
    if (operation->compare)
        memcpy(bytes + operation->len, operation->compare, operation->len);
    int inbox = endpoint->peers ? endpoint->peers->inboxes[operation->peer - FIRST_ADDRESS]
                                : endpoint->connection;
    if (!commits("loss") || ++datagrams % LOSE_EVERY)
        inbox_append(inbox, header, bytes);
    free(bytes);
    operation->sent = true;
    if (!waits)
        finish(endpoint, operation);
}

static void take_in(struct endpoint *endpoint, struct message *message) {
    struct operation *asker = message->header.asker;
    if (message->header.kind == SEND) {
        TAILQ_INSERT_TAIL(&endpoint->unmatched, message, link);
    } else if (message->header.kind == REPLY) {
        if (asker->result)
            memcpy(asker->result, message->bytes, message->header.len);
        finish(endpoint, asker);
        free(message);
    } else {
        serve(endpoint, message);
    }
}

void progress(struct endpoint *endpoint) {
    struct message *message;
    while ((endpoint->peers || endpoint->is_connected) && (message = inbox_take(&endpoint->inbox)))
        take_in(endpoint, message);
    struct operation *operation, *next;
    for (operation = TAILQ_FIRST(&endpoint->operations); operation; operation = next) {
        next = TAILQ_NEXT(operation, link);
        RULE("region-closed-in-use", !operation->region || !operation->region->closed);
        if (operation->finished || operation->sent)
            continue;
        (operation->flags & FI_RECV ? match : transmit)(endpoint, operation);
    }
}
