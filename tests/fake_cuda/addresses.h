/* Where the stand-in's memory lies, for the libraries that are to be "CUDA-aware".
 *
 * Nothing is mapped at a device address, so the host faults on it. Its bytes lie RANGE higher. */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>

#define RANGE ((uintptr_t)1 << 40)
#define DEVICE_START (32 * RANGE)
#define MANAGED_START (34 * RANGE)

static inline bool is_device(const void *address) {
    return (uintptr_t)address - DEVICE_START < RANGE;
}

static inline bool is_managed(const void *address) {
    return (uintptr_t)address - MANAGED_START < RANGE;
}

/* It holds for another process's addresses too. */
static inline void *behind(const void *address) {
    return (char *)address + (is_device(address) ? RANGE : 0);
}

/* Lets the driver check its rules for a hand-over, and gives the device's number, or -1. */
static inline int hand_over(const void *address) {
    static int (*check)(const void *);
    if (!is_device(address) && !is_managed(address))
        return -1;
    if (!check)
        check = dlsym(dlopen("libcuda.so", RTLD_NOW | RTLD_NOLOAD), "fake_cuda_hand_over");
    return check(address);
}

static inline void *reach(const void *address) {
    hand_over(address);
    return behind(address);
}
