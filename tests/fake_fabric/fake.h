/* A libfabric whose providers enforce the rules that only hardware providers need. */
#pragma once

#include "../fake_cuda/addresses.h"

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#define NEW(type) ((type *)calloc(1, sizeof(type)))

#define RULE(name, holds) \
    ((holds) ? (void)0 : (fprintf(stderr, "fake fabric violation: %s\n", name), abort()))

/* For the fake's own failures, which are not the client's fault. */
#define MUST(succeeds) ((succeeds) ? (void)0 : (perror("fake fabric: " #succeeds), abort()))

/* Not 0, so that a client cannot pass a rank for an address. */
#define FIRST_ADDRESS 1000

#define MOST_ELEMENTS 8

struct personality {
    const char *name;
    uint64_t mode;
    int mr_mode;
    size_t inject_size, max_message, send_depth, recv_depth;
    /* Demanded of a client that offers FI_MSG_PREFIX. */
    size_t prefix;
    int tag_bits;
    enum fi_ep_type type;
    uint64_t caps;
    size_t cq_data_size;
};

struct fabric {
    struct fid_fabric fid;
    const struct personality *rules;
    int users;
};

struct domain {
    struct fid_domain fid;
    struct fabric *fabric;
    const struct personality *rules;
    /* Closed ones too, so that a stale descriptor is recognised. */
    SLIST_HEAD(, region) regions;
    int users;
};

struct region {
    struct fid_mr fid;
    SLIST_ENTRY(region) link;
    struct domain *domain;
    struct endpoint *bound_to;
    const char *start;
    size_t len;
    uint64_t access;
    enum fi_hmem_iface iface;
    bool enabled, closed;
    int users;
};

struct address_vector {
    struct fid_av fid;
    struct domain *domain;
    int *inboxes;
    struct inbox_name *names;
    size_t count;
    int users;
};

struct queue {
    struct fid_cq fid;
    struct domain *domain;
    SLIST_HEAD(, endpoint) endpoints;
    size_t entry_size;
    bool blocks;
};

struct counter {
    struct fid_cntr fid;
    struct domain *domain;
    struct queue *queue;
    uint64_t value;
    int users;
};

struct inbox_name {
    int pid, fd;
};

struct inbox {
    struct inbox_name name;
    off_t read_to;
};

enum kind { SEND, WRITE, READ, UPDATE, FETCH, COMPARE, REPLY, CONNECT, ACCEPT };

struct header {
    enum kind kind;
    struct inbox_name sender;
    uint64_t flags, tag, data, address, key;
    enum fi_datatype datatype;
    enum fi_op op;
    /* The bytes at the target, and those that follow the header. */
    size_t span, len;
    /* The sender's operation, if it waits for a reply. */
    struct operation *asker;
};

struct message {
    TAILQ_ENTRY(message) link;
    struct header header;
    _Alignas(16) char bytes[];
};

struct operation {
    TAILQ_ENTRY(operation) link;
    struct header header;
    /* Those of its completion. */
    uint64_t flags, ignore;
    fi_addr_t peer;
    char *prefix, *buffer, *compare, *result;
    size_t len, lost;
    struct region *region;
    void *context;
    bool injected, sent, finished;
};

struct events {
    struct fid_eq fid;
    struct fabric *fabric;
    struct listener *listener;
    SLIST_HEAD(, endpoint) endpoints;
};

struct listener {
    struct fid_pep fid;
    const struct fi_info *offer;
    struct events *events;
    struct inbox inbox;
};

struct endpoint {
    struct fid_ep fid;
    struct domain *domain;
    const struct personality *rules;
    struct address_vector *peers;
    struct queue *queue;
    struct events *events;
    struct counter *sent, *received;
    SLIST_ENTRY(endpoint) on_queue, on_events;
    struct inbox inbox;
    /* The peer's inbox, once there is a connection. */
    int connection;
    bool is_connected, has_announced;
    uint64_t caps, order;
    /* In posting order, until their completions are read. */
    TAILQ_HEAD(operations, operation) operations;
    /* Messages with no receive yet, and writes that nothing has forced into memory yet. */
    TAILQ_HEAD(, message) unmatched, held;
    size_t prefix, sends, recvs;
    unsigned posts, refusals;
    int bound_regions;
    bool enabled;
};

/* inbox.c */
struct inbox inbox_create(void);
int inbox_open(const struct inbox_name *name);
void inbox_append(int inbox, const struct header *header, const void *bytes);
struct message *inbox_take(struct inbox *inbox);

/* arithmetic.c */
size_t width_of(enum fi_datatype datatype);
bool is_defined(enum fi_datatype datatype, enum fi_op op);
void apply(enum fi_datatype datatype, enum fi_op op, void *target, const void *operand,
           const void *compare);

/* completions.c */
int open_queue(struct fid_domain *, struct fi_cq_attr *, struct fid_cq **, void *context);
int open_counter(struct fid_domain *, struct fi_cntr_attr *, struct fid_cntr **, void *context);
void finish(struct endpoint *endpoint, struct operation *operation);

/* connections.c */
extern struct fi_ops_cm connection_ops;
int open_events(struct fid_fabric *, struct fi_eq_attr *, struct fid_eq **, void *context);
int open_listener(struct fid_fabric *, struct fi_info *, struct fid_pep **, void *context);

/* objects.c */
int release(void *object, int users, int *parent_users);

/* one_sided.c */
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;
void serve(struct endpoint *endpoint, struct message *request);

/* messages.c */
extern struct fi_ops_msg plain_ops;
extern struct fi_ops_tagged tagged_ops;
void match(struct endpoint *endpoint, struct operation *recv);

/* offers.c */
/* Whether FAKE_FABRIC_FAULT names this fault. */
bool commits(const char *fault);
const struct personality *personality_named(const char *name);

/* regions.c */
extern struct fi_ops_mr registration_ops;
struct region *region_for(struct endpoint *endpoint, void *descriptor, const char *buffer,
                          size_t len, uint64_t access);
char *exposed_bytes(struct endpoint *endpoint, const struct header *request);
void require_mapped(const void *buffer, size_t len);

/* transfers.c */
ssize_t post(struct fid_ep *fid, struct operation operation, void *descriptor);
void progress(struct endpoint *endpoint);
void retire(struct endpoint *endpoint, struct operation *operation);
int inbox_of(struct endpoint *endpoint, const struct inbox_name *sender);
void abandon_operations(struct endpoint *endpoint);
