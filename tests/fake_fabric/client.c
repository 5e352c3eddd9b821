/* client PROVIDER MISTAKE: sends messages to itself, correctly but for the one mistake named.
 * With no mistake, it checks that the fake is as awkward as it claims. */
#include "fake.h"

#include <assert.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define OK(call) assert((call) == 0)
#define ARENA ((size_t)16 << 20)

static const char *mistake;
static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *ep;
static struct fid_mr *mr;
static fi_addr_t self;
static char *arena;
static struct fi_context2 contexts[2];

static bool makes(const char *name) {
    return !strcmp(mistake, name);
}

static void open_endpoint(const char *provider) {
    struct fi_info *hints = fi_allocinfo();
    hints->caps = FI_TAGGED;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | (makes("prefix-missing") ? FI_MSG_PREFIX : 0);
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = strdup(provider);
    assert(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info) == -FI_ENODATA);
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    OK(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info));
    OK(fi_fabric(info->fabric_attr, &fabric, NULL));
    OK(fi_domain(fabric, info, &domain, NULL));
    OK(fi_av_open(domain, &(struct fi_av_attr){0}, &av, NULL));
    OK(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED}, &cq, NULL));
    OK(fi_endpoint(domain, info, &ep, NULL));
    OK(fi_ep_bind(ep, &av->fid, 0));
    OK(fi_ep_bind(ep, &cq->fid, FI_SEND | FI_RECV));
    if (!makes("endpoint-not-enabled"))
        OK(fi_enable(ep));
    struct inbox_name name;
    OK(fi_getname(&ep->fid, &name, &(size_t){sizeof name}));
    assert(fi_av_insert(av, &name, 1, &self, 0, NULL) == 1);
}

static void register_arena(void) {
    arena = mmap(NULL, ARENA, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t access = makes("region-lacks-access") ? FI_RECV : FI_SEND | FI_RECV;
    uint64_t key = makes("key-too-wide") ? 1ull << 32 : 1;
    OK(fi_mr_reg(domain, arena, ARENA, access, 0, key, 0, &mr, NULL));
    if (makes("key-reused"))
        OK(fi_mr_reg(domain, arena, ARENA, access, 0, key, 0, &mr, NULL));
    bool binds = info->domain_attr->mr_mode & FI_MR_ENDPOINT;
    assert((fi_mr_key(mr) == key) == binds);
    if ((binds && !makes("region-not-bound")) || makes("region-bound-unasked"))
        OK(fi_mr_bind(mr, &ep->fid, 0));
    if (binds && !makes("region-not-enabled"))
        OK(fi_mr_enable(mr));
}

static void transfer(void) {
    void *desc = makes("descriptor-missing") ? NULL : fi_mr_desc(mr);
    if (makes("descriptor-stale"))
        OK(fi_close(&mr->fid));
    if (makes("inject-too-long"))
        OK(fi_tinject(ep, arena, info->tx_attr->inject_size + 1, self, 1));
    char *sent = makes("descriptor-elsewhere") ? arena + ARENA - 7 : arena + 8;
    size_t len = makes("message-too-long") ? info->ep_attr->max_msg_size + 1 : 8;
    void *context = makes("context-missing") ? NULL : &contexts[!makes("context-reused")];
    *sent = 'x';
    OK(fi_trecv(ep, arena, 8, desc, FI_ADDR_UNSPEC, 1, 0, &contexts[0]));
    OK(fi_tsend(ep, sent, len, desc, makes("address-unknown") ? 0 : self,
                makes("tag-too-wide") ? 1 << 18 : 1, context));
    if (makes("context-touched"))
        contexts[1].internal[7] = NULL;
    if (makes("region-closed-in-use"))
        OK(fi_close(&mr->fid));

    struct fi_cq_tagged_entry entry;
    assert(*arena == 0);
    for (int done = 0; done < 2;)
        done += fi_cq_read(cq, &entry, 1) == 1;
    assert(*arena == 'x');
}

static void fill_send_queue(void) {
    static struct fi_context2 window[64];
    struct fi_cq_tagged_entry entry;
    size_t posted = 0;
    while (fi_tsend(ep, arena, 8, fi_mr_desc(mr), self, 2, &window[posted]) == 0)
        posted++;
    assert(posted > 1 && posted <= info->tx_attr->size);
    while (makes("retry-without-progress"))
        assert(fi_tinject(ep, arena, 0, self, 2) == -FI_EAGAIN);
    while (posted--)
        assert(fi_cq_read(cq, &entry, 1) == 1 && entry.op_context == &window[posted]);
}

static void close_all(void) {
    if (makes("memory-freed-before-close"))
        munmap(arena, ARENA);
    if (makes("closed-in-use"))
        OK(fi_close(&cq->fid));
    if (!makes("endpoint-closed-before-region"))
        OK(fi_close(&mr->fid));
    struct fid *order[] = {&ep->fid, &av->fid, &cq->fid, &domain->fid, &fabric->fid};
    for (size_t i = 0; i < sizeof order / sizeof *order; i++)
        OK(fi_close(order[i]));
}

int main(int count, char **arguments) {
    assert(count == 3);
    /* An abort is the expected end, and needs no core file. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    mistake = arguments[2];
    open_endpoint(arguments[1]);
    register_arena();
    transfer();
    fill_send_queue();
    close_all();
    return 0;
}
