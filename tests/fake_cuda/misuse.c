/* Uses the stand-in, and makes the mistake that its argument names, if any. */
#include "fake.h"

int cuInit(), cuDevicePrimaryCtxRetain(), cuDevicePrimaryCtxRelease_v2(), cuCtxSetCurrent(),
    cuStreamCreate(), cuStreamSynchronize(), cuStreamDestroy_v2(), cuMemAlloc_v2(), cuMemFree_v2(),
    cuMemcpyAsync(), fake_cuda_hand_over();

#define MAKES(mistake) (!strcmp(words[1], mistake))

int main(int count, char **words) {
    void *context, *stream;
    char *bytes, text[] = "some bytes";
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    if (!MAKES("no-current-context"))
        cuCtxSetCurrent(context);
    cuStreamCreate(&stream, 0);
    cuMemAlloc_v2(&bytes, sizeof text);
    cuMemcpyAsync(bytes + MAKES("out-of-bounds"), text, sizeof text, stream);
    if (!MAKES("handed-over-with-work-queued"))
        cuStreamSynchronize(stream);
    fake_cuda_hand_over(bytes);
    if (MAKES("host-read"))
        return *(volatile char *)bytes;
    if (!MAKES("leak"))
        cuMemFree_v2(bytes + MAKES("freed-wrongly"));
    cuStreamDestroy_v2(stream);
    return cuDevicePrimaryCtxRelease_v2(0);
}
