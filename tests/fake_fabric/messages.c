/* Tagged and plain messages, and how they find their receives. */
#include "fake.h"

#include <sys/param.h>

/* One call in each of the shapes that the ops tables have. */
struct call {
    uint64_t flags, tag, ignore, data;
    const void *buffer;
    size_t len;
    void *descriptor, *context;
    fi_addr_t peer;
    bool injected, has_data;
};

static ssize_t post_parts(struct fid_ep *fid, struct call call, char *prefix) {
    uint64_t wire = (call.flags & FI_TAGGED) | (call.has_data ? FI_REMOTE_CQ_DATA : 0);
    struct operation operation = {
        .header = {.kind = SEND, .flags = wire, .tag = call.tag, .data = call.data},
        .flags = call.flags, .ignore = call.ignore, .peer = call.peer, .prefix = prefix,
        .buffer = (char *)call.buffer, .len = call.len, .context = call.context,
        .injected = call.injected};
    return post(fid, operation, call.descriptor);
}

static ssize_t post_whole(struct fid_ep *fid, struct call call) {
    size_t prefix = ((struct endpoint *)fid)->prefix;
    char *start = (char *)call.buffer;
    RULE("prefix-missing", call.len >= prefix);
    call.buffer = start + prefix;
    call.len -= prefix;
    return post_parts(fid, call, prefix ? start : NULL);
}

static ssize_t post_vector(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t kind,
                           uint64_t flags) {
    struct endpoint *endpoint = (struct endpoint *)fid;
    const struct iovec *parts = msg->msg_iov;
    RULE("prefix-missing", msg->iov_count == 2 && parts[0].iov_len == endpoint->prefix);
    region_for(endpoint, msg->desc[0], parts[0].iov_base, parts[0].iov_len, FI_SEND | FI_RECV);
    struct call call = {kind, msg->tag, msg->ignore, msg->data, parts[1].iov_base, parts[1].iov_len,
                        msg->desc[1], msg->context, msg->addr, false, flags & FI_REMOTE_CQ_DATA};
    return post_parts(fid, call, parts[0].iov_base);
}

#define BYTES struct fid_ep *fid, const void *buffer, size_t len
#define POST(kind, ...) \
    { return post_whole(fid, (struct call){.flags = kind, .buffer = buffer, .len = len, \
                                           .peer = peer, __VA_ARGS__}); }
#define KEPT .descriptor = descriptor, .context = context
#define DATA .has_data = true, .data = data

static ssize_t recv_tagged(struct fid_ep *fid, void *buffer, size_t len, void *descriptor,
                           fi_addr_t peer, uint64_t tag, uint64_t ignore, void *context)
    POST(FI_TAGGED | FI_RECV, KEPT, .tag = tag, .ignore = ignore)
static ssize_t send_tagged(BYTES, void *descriptor, fi_addr_t peer, uint64_t tag, void *context)
    POST(FI_TAGGED | FI_SEND, KEPT, .tag = tag)
static ssize_t send_tagged_data(BYTES, void *descriptor, uint64_t data, fi_addr_t peer,
                                uint64_t tag, void *context)
    POST(FI_TAGGED | FI_SEND, KEPT, DATA, .tag = tag)
static ssize_t inject_tagged(BYTES, fi_addr_t peer, uint64_t tag)
    POST(FI_TAGGED | FI_SEND, .injected = true, .tag = tag)
static ssize_t inject_tagged_data(BYTES, uint64_t data, fi_addr_t peer, uint64_t tag)
    POST(FI_TAGGED | FI_SEND, .injected = true, DATA, .tag = tag)
static ssize_t recv_plain(struct fid_ep *fid, void *buffer, size_t len, void *descriptor,
                          fi_addr_t peer, void *context)
    POST(FI_MSG | FI_RECV, KEPT)
static ssize_t send_plain(BYTES, void *descriptor, fi_addr_t peer, void *context)
    POST(FI_MSG | FI_SEND, KEPT)
static ssize_t send_plain_data(BYTES, void *descriptor, uint64_t data, fi_addr_t peer, void *context)
    POST(FI_MSG | FI_SEND, KEPT, DATA)
static ssize_t inject_plain(BYTES, fi_addr_t peer)
    POST(FI_MSG | FI_SEND, .injected = true)
static ssize_t inject_plain_data(BYTES, uint64_t data, fi_addr_t peer)
    POST(FI_MSG | FI_SEND, .injected = true, DATA)

#define UNTAGGED(msg) \
    &(struct fi_msg_tagged){msg->msg_iov, msg->desc, msg->iov_count, msg->addr, \
                            .context = msg->context, .data = msg->data}

static ssize_t recv_tagged_vector(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags) {
    return post_vector(fid, msg, FI_TAGGED | FI_RECV, flags);
}

static ssize_t send_tagged_vector(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags) {
    return post_vector(fid, msg, FI_TAGGED | FI_SEND, flags);
}

static ssize_t recv_plain_vector(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags) {
    return post_vector(fid, UNTAGGED(msg), FI_MSG | FI_RECV, flags);
}

static ssize_t send_plain_vector(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags) {
    return post_vector(fid, UNTAGGED(msg), FI_MSG | FI_SEND, flags);
}

struct fi_ops_tagged tagged_ops = {
    .size = sizeof tagged_ops, .recv = recv_tagged, .recvmsg = recv_tagged_vector,
    .send = send_tagged, .sendmsg = send_tagged_vector, .senddata = send_tagged_data,
    .inject = inject_tagged, .injectdata = inject_tagged_data};

struct fi_ops_msg plain_ops = {
    .size = sizeof plain_ops, .recv = recv_plain, .recvmsg = recv_plain_vector,
    .send = send_plain, .sendmsg = send_plain_vector, .senddata = send_plain_data,
    .inject = inject_plain, .injectdata = inject_plain_data};

static bool fits(struct endpoint *endpoint, const struct header *sent, struct operation *recv) {
    bool names_source = (endpoint->caps & FI_DIRECTED_RECV) && recv->peer != FI_ADDR_UNSPEC;
    return !((sent->flags ^ recv->flags) & FI_TAGGED) &&
           !((sent->tag ^ recv->header.tag) & ~recv->ignore) &&
           (!names_source || inbox_of(endpoint, &sent->sender) ==
                                 endpoint->peers->inboxes[recv->peer - FIRST_ADDRESS]);
}

void match(struct endpoint *endpoint, struct operation *recv) {
    struct message *message;
    TAILQ_FOREACH(message, &endpoint->unmatched, link)
        if (fits(endpoint, &message->header, recv))
            break;
    if (!message)
        return;
    recv->header = message->header;
    recv->flags |= message->header.flags & FI_REMOTE_CQ_DATA;
    if (message->header.kind == WRITE) {
        RULE("receive-taken-by-write", recv->len == 0);
    } else {
        recv->len = MIN(message->header.len, recv->len);
        recv->lost = message->header.len - recv->len;
        memcpy(recv->buffer, message->bytes, recv->len);
    }
    finish(endpoint, recv);
    TAILQ_REMOVE(&endpoint->unmatched, message, link);
    free(message);
}
