/* Names, passive endpoints, connections and their events. */
#include "fake.h"

static int get_name(fid_t fid, void *name, size_t *len) {
    struct endpoint *endpoint = (struct endpoint *)fid;
    bool listens = fid->fclass == FI_CLASS_PEP;
    RULE("endpoint-not-enabled", listens || endpoint->enabled);
    size_t room = *len;
    *len = sizeof(struct inbox_name);
    if (room < *len)
        return -FI_ETOOSMALL;
    memcpy(name, listens ? &((struct listener *)fid)->inbox.name : &endpoint->inbox.name, *len);
    return 0;
}

static int start_listening(struct fid_pep *fid) {
    return ((struct listener *)fid)->events ? 0 : -FI_ENOEQ;
}

static int call_peer(struct fid_ep *fid, const void *name, const void *data, size_t len) {
    struct header request = {CONNECT, ((struct endpoint *)fid)->inbox.name, .len = len};
    int listener = inbox_open(name);
    inbox_append(listener, &request, data);
    return close(listener);
}

static int accept_peer(struct fid_ep *fid, const void *data, size_t len) {
    struct endpoint *endpoint = (struct endpoint *)fid;
    inbox_append(endpoint->connection, &(struct header){ACCEPT, endpoint->inbox.name}, NULL);
    endpoint->is_connected = true;
    return 0;
}

struct fi_ops_cm connection_ops = {.size = sizeof connection_ops, .getname = get_name,
                                   .listen = start_listening, .connect = call_peer,
                                   .accept = accept_peer};

static ssize_t read_event(struct fid_eq *fid, uint32_t *event, void *buffer, size_t room,
                          uint64_t flags) {
    struct events *events = (struct events *)fid;
    struct fi_eq_cm_entry *entry = buffer;
    struct endpoint *endpoint;
    struct message *message;
    SLIST_FOREACH(endpoint, &events->endpoints, on_events) {
        if (endpoint->connection < 0 && (message = inbox_take(&endpoint->inbox))) {
            endpoint->connection = inbox_open(&message->header.sender);
            endpoint->is_connected = true;
            free(message);
        }
        if (endpoint->is_connected && !endpoint->has_announced) {
            endpoint->has_announced = true;
            *event = FI_CONNECTED;
            entry->fid = &endpoint->fid.fid;
            return sizeof *entry;
        }
    }
    if (!events->listener || !(message = inbox_take(&events->listener->inbox)))
        return -FI_EAGAIN;
    const struct fi_info *offer = events->listener->offer;
    size_t len = sizeof *entry + message->header.len;
    RULE("event-buffer-too-short", len <= room);
    *event = FI_CONNREQ;
    entry->info = fi_dupinfo(NULL);
    entry->info->caps = offer->caps;
    *entry->info->tx_attr = *offer->tx_attr;
    entry->info->handle = memcpy(NEW(struct inbox_name), &message->header.sender,
                                 sizeof(struct inbox_name));
    memcpy(entry->data, message->bytes, message->header.len);
    free(message);
    return len;
}

static int close_events(struct fid *fid) {
    struct events *events = (struct events *)fid;
    int users = events->listener || !SLIST_EMPTY(&events->endpoints);
    return release(events, users, &events->fabric->users);
}

int open_events(struct fid_fabric *parent, struct fi_eq_attr *attr, struct fid_eq **out,
                void *context) {
    static struct fi_ops base = {.size = sizeof base, .close = close_events};
    static struct fi_ops_eq ops = {.size = sizeof ops, .read = read_event};
    struct events *events = NEW(struct events);
    events->fid = (struct fid_eq){{FI_CLASS_EQ, context, &base}, &ops};
    events->fabric = (struct fabric *)parent;
    events->fabric->users++;
    *out = &events->fid;
    return 0;
}

static int bind_listener(struct fid *fid, struct fid *other, uint64_t flags) {
    struct listener *listener = (struct listener *)fid;
    listener->events = (struct events *)other;
    listener->events->listener = listener;
    return 0;
}

static int close_listener(struct fid *fid) {
    struct listener *listener = (struct listener *)fid;
    if (listener->events)
        listener->events->listener = NULL;
    close(listener->inbox.name.fd);
    return release(listener, 0, NULL);
}

int open_listener(struct fid_fabric *parent, struct fi_info *info, struct fid_pep **out,
                  void *context) {
    static struct fi_ops base = {.size = sizeof base, .close = close_listener, .bind = bind_listener};
    struct listener *listener = NEW(struct listener);
    listener->fid = (struct fid_pep){{FI_CLASS_PEP, context, &base}, .cm = &connection_ops};
    listener->offer = info;
    listener->inbox = inbox_create();
    *out = &listener->fid;
    return 0;
}
