/* The personalities, and the calls that describe them. */
#include "fake.h"

#define MIB ((size_t)1 << 20)
#define PINNED (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)
#define RELIABLE (FI_MSG | FI_TAGGED | FI_DIRECTED_RECV | FI_RMA | FI_ATOMIC)
#define WRITE_ORDER (FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_WAW)

/* The limits are tighter than the real ones, so that small tests reach them. */
static const struct personality personalities[] = {
    /* name, mode, mr_mode, inject, largest, send depth, receive depth, prefix, tag bits,
     * endpoint type, capabilities, bytes of completion data */
    {"verbs;ofi_rxm", FI_CONTEXT, PINNED, 192, 8 * MIB, 16, 256, 0, 63,
     FI_EP_RDM, RELIABLE | FI_HMEM, 4},
    {"efa", FI_CONTEXT2, PINNED, 32, 2 * MIB, 4, 128, 64, 64,
     FI_EP_RDM, RELIABLE | FI_HMEM, 4},
    {"cxi", 0, FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_ENDPOINT, 64, 4 * MIB, 8, 128, 0, 18,
     FI_EP_RDM, RELIABLE | FI_FENCE | FI_HMEM, 8},
    {"gni", FI_LOCAL_MR, FI_MR_BASIC, 0, 4 * MIB, 8, 128, 0, 64,
     FI_EP_RDM, RELIABLE, 8},
    {"iwarp", FI_CONTEXT | FI_RX_CQ_DATA, PINNED, 64, 4 * MIB, 8, 128, 0, 64,
     FI_EP_MSG, FI_MSG | FI_RMA | FI_ATOMIC | FI_HMEM, 4},
    {"usnic", FI_MSG_PREFIX, FI_MR_LOCAL | FI_MR_ALLOCATED, 64, 1432, 8, 64, 48, 64,
     FI_EP_DGRAM, FI_MSG, 0},
};
#define PERSONALITIES (sizeof personalities / sizeof *personalities)

const struct personality *personality_named(const char *name) {
    for (size_t i = 0; i < PERSONALITIES; i++) {
        const char *full = personalities[i].name;
        size_t core = strcspn(full, ";");
        if (!strcmp(name, full) || (strlen(name) == core && !strncmp(name, full, core)))
            return &personalities[i];
    }
    return NULL;
}

bool commits(const char *fault) {
    const char *named = getenv("FAKE_FABRIC_FAULT");
    return named && !strcmp(named, fault);
}

uint32_t fi_version(void) {
    return FI_VERSION(1, 17);
}

const char *fi_strerror(int code) {
    return code == FI_ETRUNC ? "Truncation error" : strerror(code);
}

struct fi_info *fi_dupinfo(const struct fi_info *original) {
    MUST(original == NULL);
    struct fi_info *info = NEW(struct fi_info);
    info->tx_attr = NEW(struct fi_tx_attr);
    info->rx_attr = NEW(struct fi_rx_attr);
    info->ep_attr = NEW(struct fi_ep_attr);
    info->domain_attr = NEW(struct fi_domain_attr);
    info->fabric_attr = NEW(struct fi_fabric_attr);
    return info;
}

void fi_freeinfo(struct fi_info *info) {
    if (!info)
        return;
    fi_freeinfo(info->next);
    void *parts[] = {info->fabric_attr->prov_name, info->fabric_attr, info->domain_attr,
                     info->handle, info->ep_attr, info->rx_attr, info->tx_attr, info};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        free(parts[i]);
}

static bool suits(const struct personality *rules, const struct fi_info *hints) {
    const char *wanted = hints->fabric_attr->prov_name;
    /* The old spelling of PINNED, which a client offers in the new one. */
    bool basic = rules->mr_mode == FI_MR_BASIC;
    /* One that has fences keeps no order without them. */
    if ((rules->caps & FI_FENCE) && (hints->tx_attr->msg_order & WRITE_ORDER))
        return false;
    if ((hints->caps & FI_HMEM) && !(hints->domain_attr->mr_mode & FI_MR_HMEM))
        return false;
    return (!wanted || personality_named(wanted) == rules) && !(hints->caps & ~rules->caps) &&
           hints->ep_attr->type == rules->type && !(rules->mode & ~FI_LOCAL_MR & ~hints->mode) &&
           !((basic ? PINNED : rules->mr_mode) & ~hints->domain_attr->mr_mode);
}

static struct fi_info *describe(const struct personality *rules, const struct fi_info *hints) {
    struct fi_info *info = fi_dupinfo(NULL);
    info->caps = hints->caps | FI_SEND | FI_RECV;
    info->mode = rules->mode;
    if (rules->prefix && (hints->mode & FI_MSG_PREFIX)) {
        info->mode |= FI_MSG_PREFIX;
        info->ep_attr->msg_prefix_size = rules->prefix;
    }
    info->tx_attr->msg_order = info->rx_attr->msg_order = hints->tx_attr->msg_order;
    info->tx_attr->iov_limit = info->rx_attr->iov_limit = 2;
    info->domain_attr->cq_data_size = rules->cq_data_size;
    info->tx_attr->inject_size = rules->inject_size;
    info->tx_attr->size = rules->send_depth;
    info->rx_attr->size = rules->recv_depth;
    info->ep_attr->type = rules->type;
    info->ep_attr->max_msg_size = rules->max_message;
    info->ep_attr->mem_tag_format = UINT64_MAX >> (64 - rules->tag_bits);
    info->domain_attr->threading = FI_THREAD_DOMAIN;
    info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    info->domain_attr->mr_mode = rules->mr_mode | (hints->caps & FI_HMEM ? FI_MR_HMEM : 0);
    info->domain_attr->mr_key_size = 4;
    info->fabric_attr->prov_name = strdup(rules->name);
    return info;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **found) {
    *found = NULL;
    if (version > fi_version())
        return -FI_ENOSYS;
    struct fi_info **last = found;
    for (size_t i = 0; i < PERSONALITIES; i++) {
        if (suits(&personalities[i], hints)) {
            *last = describe(&personalities[i], hints);
            last = &(*last)->next;
        }
    }
    return *found ? 0 : -FI_ENODATA;
}
