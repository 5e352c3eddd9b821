/* Named in FABSCOPE_UCX, this is the system's UCX with the stand-in's memory types added. */
#include "fake.h"

#include <ucp/api/ucp.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t *attr) {
    ucs_status_t status = REAL(ucp_context_query)(context, attr);
    if (attr->field_mask & UCP_ATTR_FIELD_MEMORY_TYPES)
        attr->memory_types |= 1 << UCS_MEMORY_TYPE_CUDA | 1 << UCS_MEMORY_TYPE_CUDA_MANAGED;
    return status;
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *given, ucp_mem_h *out) {
    ucp_mem_map_params_t params = {.field_mask = given->field_mask, .length = given->length,
                                   .address = reach(given->address), .flags = given->flags};
    return REAL(ucp_mem_map)(context, &params, out);
}

ucs_status_t ucp_mem_query(const ucp_mem_h memory, ucp_mem_attr_t *attr) {
    ucs_status_t status = REAL(ucp_mem_query)(memory, attr);
    if (commits("undetected"))
        return status;
    if (is_managed(attr->address))
        attr->mem_type = UCS_MEMORY_TYPE_CUDA_MANAGED;
    else if (is_device((char *)attr->address - RANGE))
        attr->mem_type = UCS_MEMORY_TYPE_CUDA;
    return status;
}

#define AWARE(name, parameters, ...) \
    ucs_status_ptr_t name parameters { return REAL(name)(__VA_ARGS__); }
#define PARAMS const ucp_request_param_t *params
#define ACCESS size_t len, uint64_t at, ucp_rkey_h key, PARAMS
#define ACCESSING endpoint, reach(bytes), len, (uint64_t)behind((void *)at), key, params

AWARE(ucp_tag_send_nbx, (ucp_ep_h endpoint, const void *bytes, size_t len, ucp_tag_t tag, PARAMS),
      endpoint, reach(bytes), len, tag, params)
AWARE(ucp_tag_recv_nbx,
      (ucp_worker_h worker, void *bytes, size_t len, ucp_tag_t tag, ucp_tag_t mask, PARAMS),
      worker, reach(bytes), len, tag, mask, params)
AWARE(ucp_put_nbx, (ucp_ep_h endpoint, const void *bytes, ACCESS), ACCESSING)
AWARE(ucp_get_nbx, (ucp_ep_h endpoint, void *bytes, ACCESS), ACCESSING)
