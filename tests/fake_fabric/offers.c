/* The personalities, and the calls that describe them. */
#include "fake.h"

#define MIB ((size_t)1 << 20)
#define PINNED (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

/* The limits are tighter than the real ones, so that small tests reach them. */
static const struct personality personalities[] = {
    /* name, mode, mr_mode, inject, largest, send depth, receive depth, prefix, tag bits */
    {"verbs;ofi_rxm", FI_CONTEXT, PINNED, 192, 8 * MIB, 16, 256, 0, 63},
    {"efa", FI_CONTEXT2, PINNED, 32, 2 * MIB, 4, 128, 64, 64},
    {"cxi", 0, FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_ENDPOINT, 64, 4 * MIB, 8, 128, 0, 18},
    {"gni", FI_LOCAL_MR, FI_MR_BASIC, 0, 4 * MIB, 8, 128, 0, 64},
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
                     info->ep_attr, info->rx_attr, info->tx_attr, info};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        free(parts[i]);
}

static bool suits(const struct personality *rules, const struct fi_info *hints) {
    const char *wanted = hints->fabric_attr->prov_name;
    /* The old spelling of PINNED, which a client offers in the new one. */
    bool basic = rules->mr_mode == FI_MR_BASIC;
    return (!wanted || personality_named(wanted) == rules) && hints->caps == FI_TAGGED &&
           hints->ep_attr->type == FI_EP_RDM && !(rules->mode & ~FI_LOCAL_MR & ~hints->mode) &&
           !((basic ? PINNED : rules->mr_mode) & ~hints->domain_attr->mr_mode);
}

static struct fi_info *describe(const struct personality *rules, const struct fi_info *hints) {
    struct fi_info *info = fi_dupinfo(NULL);
    info->caps = FI_TAGGED | FI_SEND | FI_RECV;
    info->mode = rules->mode;
    if (rules->prefix && (hints->mode & FI_MSG_PREFIX)) {
        info->mode |= FI_MSG_PREFIX;
        info->ep_attr->msg_prefix_size = rules->prefix;
    }
    info->tx_attr->msg_order = info->rx_attr->msg_order = FI_ORDER_SAS;
    info->tx_attr->inject_size = rules->inject_size;
    info->tx_attr->size = rules->send_depth;
    info->rx_attr->size = rules->recv_depth;
    info->ep_attr->type = FI_EP_RDM;
    info->ep_attr->max_msg_size = rules->max_message;
    info->ep_attr->mem_tag_format = UINT64_MAX >> (64 - rules->tag_bits);
    info->domain_attr->threading = FI_THREAD_DOMAIN;
    info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    info->domain_attr->mr_mode = rules->mr_mode;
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
