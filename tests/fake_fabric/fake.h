/* A libfabric whose providers enforce the rules that only hardware providers need. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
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

struct personality {
    const char *name;
    uint64_t mode;
    int mr_mode;
    size_t inject_size, max_message, send_depth, recv_depth;
    /* Demanded only of a client that offers FI_MSG_PREFIX. */
    size_t prefix;
    int tag_bits;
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
    bool enabled, closed;
    int users;
};

struct address_vector {
    struct fid_av fid;
    struct domain *domain;
    int *inboxes;
    size_t count;
    int users;
};

struct queue {
    struct fid_cq fid;
    struct domain *domain;
    struct endpoint *endpoint;
};

struct message {
    TAILQ_ENTRY(message) link;
    uint64_t tag;
    size_t len;
    char bytes[];
};

struct operation {
    TAILQ_ENTRY(operation) link;
    uint64_t direction, tag, ignore;
    fi_addr_t peer;
    char *buffer;
    size_t len, lost;
    struct region *region;
    void *context;
    bool injected, finished;
};

struct inbox_name {
    int pid, fd;
};

struct inbox {
    struct inbox_name name;
    off_t read_to;
};

struct endpoint {
    struct fid_ep fid;
    struct domain *domain;
    const struct personality *rules;
    struct address_vector *peers;
    struct queue *queue;
    struct inbox inbox;
    /* In posting order, until their completions are read. */
    TAILQ_HEAD(operations, operation) operations;
    TAILQ_HEAD(, message) unmatched;
    size_t prefix, sends, recvs;
    unsigned posts, refusals;
    int bound_regions;
    bool enabled;
};

/* inbox.c */
struct inbox inbox_create(void);
int inbox_open(const struct inbox_name *name);
void inbox_append(int inbox, uint64_t tag, const void *bytes, size_t len);
struct message *inbox_take(struct inbox *inbox);

/* offers.c */
const struct personality *personality_named(const char *name);

/* regions.c */
extern struct fi_ops_mr registration_ops;
struct region *region_for(struct endpoint *endpoint, void *descriptor, const char *buffer,
                          size_t len, uint64_t access);
void require_mapped(const void *buffer, size_t len);

/* transfers.c */
extern struct fi_ops_tagged tagged_ops;
extern struct fi_ops_cq queue_ops;
void abandon_operations(struct endpoint *endpoint);
