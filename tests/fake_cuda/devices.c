/* Devices, the context and the module. */
#include "fake.h"

#include <pthread.h>

#define MOST_DEVICES 16

struct counts counts;
int chosen_device, objects;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool has_started;
static int visible[MOST_DEVICES], visible_count, retains;
static _Thread_local void *current;

u64 setting(const char *name, u64 otherwise) {
    return getenv(name) ? strtoull(getenv(name), NULL, 10) : otherwise;
}

int enter(void) {
    RULE("no-current-context", current && retains);
    return pthread_mutex_lock(&lock);
}

void leave(int *entered) {
    pthread_mutex_unlock(&lock);
}

int cuGetErrorName(int code, const char **name) {
    *name = code == OUT_OF_MEMORY     ? "CUDA_ERROR_OUT_OF_MEMORY"
            : code == NO_DEVICE       ? "CUDA_ERROR_NO_DEVICE"
            : code == INVALID_PTX     ? "CUDA_ERROR_INVALID_PTX"
            : code == ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                                      : "CUDA_ERROR_UNKNOWN";
    return SUCCESS;
}

int cuGetErrorString(int code, const char **words) {
    *words = "so says the stand-in";
    return SUCCESS;
}

/* As in the real driver, the list ends at its first entry that names no device. */
int cuInit(unsigned flags) {
    int devices = setting("FAKE_CUDA_DEVICES", 2);
    char *rest = getenv("CUDA_VISIBLE_DEVICES"), *end;
    for (visible_count = 0; visible_count < devices; visible_count++) {
        visible[visible_count] = rest ? strtol(rest, &end, 10) : visible_count;
        if (rest && (end == rest || (unsigned)visible[visible_count] >= devices))
            break;
        rest = rest ? end + (*end == ',') : NULL;
    }
    has_started = visible_count > 0;
    return has_started ? SUCCESS : NO_DEVICE;
}

int cuDriverGetVersion(int *version) {
    *version = 12040;
    return SUCCESS;
}

int cuDeviceGetCount(int *count) {
    RULE("not-initialised", has_started);
    *count = visible_count;
    return SUCCESS;
}

int cuDeviceGet(int *device, int ordinal) {
    RULE("not-initialised", has_started);
    *device = ordinal;
    return ordinal < visible_count ? SUCCESS : INVALID_DEVICE;
}

int cuDeviceGetName(char *name, int room, int device) {
    snprintf(name, room, "Stand-in %d", visible[device]);
    return SUCCESS;
}

int cuDeviceGetPCIBusId(char *address, int room, int device) {
    snprintf(address, room, "0000:%02X:00.0", 0xa0 + visible[device]);
    return SUCCESS;
}

int cuDeviceGetUuid_v2(char *uuid, int device) {
    memset(uuid, 1 + visible[device], 16);
    return SUCCESS;
}

int cuDeviceGetAttribute(int *value, int which, int device) {
    enum { PROCESSORS = 16, MEMORY_KHZ = 36, BUS_BITS = 37, CONCURRENT_MANAGED_ACCESS = 89 };
    RULE("attribute-unknown", which == PROCESSORS || which == MEMORY_KHZ || which == BUS_BITS ||
                                  which == CONCURRENT_MANAGED_ACCESS);
    *value = which == MEMORY_KHZ ? 1000000
             : which == BUS_BITS ? 8
                                 : which == PROCESSORS || !commits("no-paging");
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    RULE("second-device", !retains || device == chosen_device);
    chosen_device = device;
    retains++;
    *context = &retains;
    return SUCCESS;
}

static void write_log(void) {
    FILE *log = getenv("FAKE_CUDA_LOG") ? fopen(getenv("FAKE_CUDA_LOG"), "a") : NULL;
    if (!log)
        return;
#define SHOW(count) fprintf(log, #count "=%llu ", counts.count)
    SHOW(to_device), SHOW(to_host), SHOW(within), SHOW(pageable), SHOW(pinned);
    SHOW(prefetched_to_gpu), SHOW(prefetched_to_host), SHOW(made_synchronous);
    for (struct kernel *kernel = kernels; kernel->name; kernel++)
        fprintf(log, "%s=%llu ", kernel->name, kernel->launches);
    fprintf(log, "device=%d\n", visible[chosen_device]);
    fclose(log);
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    RULE("context-not-retained", retains > 0 && device == chosen_device);
    if (--retains == 0) {
        RULE("leak", objects == 0);
        write_log();
    }
    return SUCCESS;
}

int cuCtxSetCurrent(void *context) {
    RULE("context-not-retained", context == &retains && retains);
    current = context;
    return SUCCESS;
}

int cuCtxGetCurrent(void **context) {
    *context = current;
    return SUCCESS;
}

int cuModuleLoadData(char **module, const char *ptx) {
    ENTER;
    if (commits("bad-ptx"))
        return INVALID_PTX;
    *module = strdup(ptx);
    objects++;
    return SUCCESS;
}

int cuModuleUnload(char *module) {
    ENTER;
    free(module);
    objects--;
    return SUCCESS;
}

/* The PTX must have the kernel, with the parameters that this driver will read for it. */
int cuModuleGetFunction(struct kernel **function, const char *module, const char *name) {
    ENTER;
    for (*function = kernels; (*function)->name; ++*function) {
        if (strcmp((*function)->name, name))
            continue;
        size_t count = strlen((*function)->parameters);
        for (size_t nth = 0; nth <= count; nth++) {
            char parameter[64];
            snprintf(parameter, sizeof parameter, ".param .u64 %s_param_%zu", name, nth);
            RULE("parameters-differ", !strstr(module, parameter) == (nth == count));
        }
        return SUCCESS;
    }
    return NOT_FOUND;
}
