/* Fabric, domain, address vector and endpoint: opening, binding and the order of closing. */
#include "fake.h"

int release(void *object, int users, int *parent_users) {
    RULE("closed-in-use", users == 0);
    if (parent_users)
        --*parent_users;
    free(object);
    return 0;
}

static int close_addresses(struct fid *fid) {
    struct address_vector *peers = (struct address_vector *)fid;
    for (size_t i = 0; i < peers->count; i++)
        close(peers->inboxes[i]);
    free(peers->inboxes);
    free(peers->names);
    return release(peers, peers->users, &peers->domain->users);
}

static int insert_addresses(struct fid_av *fid, const void *names, size_t count, fi_addr_t *out,
                            uint64_t flags, void *context) {
    struct address_vector *peers = (struct address_vector *)fid;
    peers->inboxes = reallocarray(peers->inboxes, peers->count + count, sizeof(int));
    peers->names = reallocarray(peers->names, peers->count + count, sizeof *peers->names);
    for (size_t i = 0; i < count; i++) {
        int inbox = inbox_open((const struct inbox_name *)names + i);
        if (inbox < 0)
            return i;
        out[i] = FIRST_ADDRESS + peers->count;
        peers->names[peers->count] = ((const struct inbox_name *)names)[i];
        peers->inboxes[peers->count++] = inbox;
    }
    return count;
}

static int open_addresses(struct fid_domain *parent, struct fi_av_attr *attr, struct fid_av **out,
                          void *context) {
    static struct fi_ops base = {.size = sizeof base, .close = close_addresses};
    static struct fi_ops_av ops = {.size = sizeof ops, .insert = insert_addresses};
    struct address_vector *peers = NEW(struct address_vector);
    peers->fid = (struct fid_av){{FI_CLASS_AV, context, &base}, &ops};
    peers->domain = (struct domain *)parent;
    peers->domain->users++;
    *out = &peers->fid;
    return 0;
}

static int close_endpoint(struct fid *fid) {
    struct endpoint *endpoint = (struct endpoint *)fid;
    RULE("endpoint-closed-before-region", endpoint->bound_regions == 0);
    abandon_operations(endpoint);
    close(endpoint->inbox.name.fd);
    if (endpoint->peers)
        endpoint->peers->users--;
    if (endpoint->queue)
        SLIST_REMOVE(&endpoint->queue->endpoints, endpoint, endpoint, on_queue);
    if (endpoint->events)
        SLIST_REMOVE(&endpoint->events->endpoints, endpoint, endpoint, on_events);
    if (endpoint->sent)
        endpoint->sent->users--;
    if (endpoint->received)
        endpoint->received->users--;
    close(endpoint->connection);
    return release(endpoint, 0, &endpoint->domain->users);
}

static int bind_endpoint(struct fid *fid, struct fid *other, uint64_t flags) {
    struct endpoint *endpoint = (struct endpoint *)fid;
    if (other->fclass == FI_CLASS_AV) {
        endpoint->peers = (struct address_vector *)other;
        endpoint->peers->users++;
    } else if (other->fclass == FI_CLASS_CQ && flags == (FI_SEND | FI_RECV)) {
        endpoint->queue = (struct queue *)other;
        SLIST_INSERT_HEAD(&endpoint->queue->endpoints, endpoint, on_queue);
    } else if (other->fclass == FI_CLASS_EQ) {
        endpoint->events = (struct events *)other;
        SLIST_INSERT_HEAD(&endpoint->events->endpoints, endpoint, on_events);
    } else if (other->fclass == FI_CLASS_CNTR) {
        struct counter *counter = (struct counter *)other;
        *(flags == FI_RECV ? &endpoint->received : &endpoint->sent) = counter;
        counter->queue = endpoint->queue;
        counter->users++;
    } else {
        return -FI_ENOSYS;
    }
    return 0;
}

static int control_endpoint(struct fid *fid, int command, void *argument) {
    struct endpoint *endpoint = (struct endpoint *)fid;
    if (command != FI_ENABLE)
        return -FI_ENOSYS;
    bool connects = endpoint->rules->type == FI_EP_MSG;
    if ((connects ? !endpoint->events : !endpoint->peers) || !endpoint->queue)
        return -FI_EOPBADSTATE;
    endpoint->enabled = true;
    return 0;
}

static int open_endpoint(struct fid_domain *parent, struct fi_info *info, struct fid_ep **out,
                         void *context) {
    static struct fi_ops base = {.size = sizeof base,
                                 .close = close_endpoint,
                                 .bind = bind_endpoint,
                                 .control = control_endpoint};
    struct endpoint *endpoint = NEW(struct endpoint);
    endpoint->fid = (struct fid_ep){.fid = {FI_CLASS_EP, context, &base},
                                    .cm = &connection_ops,
                                    .msg = &plain_ops,
                                    .tagged = &tagged_ops,
                                    .rma = &rma_ops,
                                    .atomic = &atomic_ops};
    endpoint->caps = info->caps;
    endpoint->order = info->tx_attr->msg_order;
    endpoint->connection = info->handle ? inbox_open((struct inbox_name *)info->handle) : -1;
    endpoint->domain = (struct domain *)parent;
    endpoint->domain->users++;
    endpoint->rules = endpoint->domain->rules;
    endpoint->prefix = info->ep_attr->msg_prefix_size;
    endpoint->inbox = inbox_create();
    TAILQ_INIT(&endpoint->operations);
    TAILQ_INIT(&endpoint->unmatched);
    TAILQ_INIT(&endpoint->held);
    *out = &endpoint->fid;
    return 0;
}

static int close_domain(struct fid *fid) {
    struct domain *domain = (struct domain *)fid;
    return release(domain, domain->users, &domain->fabric->users);
}

static int open_domain(struct fid_fabric *parent, struct fi_info *info, struct fid_domain **out,
                       void *context) {
    static struct fi_ops base = {.size = sizeof base, .close = close_domain};
    static struct fi_ops_domain ops = {.size = sizeof ops,
                                       .av_open = open_addresses,
                                       .cq_open = open_queue,
                                       .cntr_open = open_counter,
                                       .endpoint = open_endpoint};
    struct domain *domain = NEW(struct domain);
    domain->fid = (struct fid_domain){{FI_CLASS_DOMAIN, context, &base}, &ops, &registration_ops};
    domain->fabric = (struct fabric *)parent;
    domain->fabric->users++;
    domain->rules = domain->fabric->rules;
    *out = &domain->fid;
    return 0;
}

static int close_fabric(struct fid *fid) {
    return release(fid, ((struct fabric *)fid)->users, NULL);
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context) {
    static struct fi_ops base = {.size = sizeof base, .close = close_fabric};
    static struct fi_ops_fabric ops = {.size = sizeof ops,
                                       .domain = open_domain,
                                       .passive_ep = open_listener,
                                       .eq_open = open_events};
    struct fabric *fabric = NEW(struct fabric);
    fabric->fid = (struct fid_fabric){{FI_CLASS_FABRIC, context, &base}, &ops, fi_version()};
    fabric->rules = personality_named(attr->prov_name);
    *out = &fabric->fid;
    return 0;
}
