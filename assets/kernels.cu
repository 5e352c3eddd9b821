/* fabscope's GPU kernels. `scripts/kernels build` makes kernels.ptx, which the program embeds.
 *
 * Every parameter is 64 bits wide, and any grid of 32 threads or more does the whole job.
 * The file is also C, so that tests can run the same logic on the host. */

typedef unsigned char u8;
typedef unsigned long long u64;
typedef long long i64;
/* The widest load. */
typedef u64 chunk __attribute__((vector_size(16), may_alias));

#ifdef __CUDA__
#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE static inline __attribute__((device, always_inline))
#define THREAD \
    ((u64)__nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() + __nvvm_read_ptx_sreg_tid_x())
#define THREADS ((u64)__nvvm_read_ptx_sreg_nctaid_x() * __nvvm_read_ptx_sreg_ntid_x())
#endif

/* As in src/worker/memory/filling.rs. */
#define STEP 0x9e3779b97f4a7c15ull
#define PAGE 4096

/* A buffer is cut at multiples of 16 in memory. Chunks 1 to `whole` lie inside it, and chunks 0
 * and `whole + 1` hold its ends. */
struct cut {
    u64 head, whole;
};

DEVICE struct cut cut_of(const u8 *bytes, u64 len) {
    u64 head = -(u64)bytes & 15;
    struct cut cut = {head, len > head ? (len - head) / 16 : 0};
    return cut;
}

DEVICE i64 offset_of(struct cut cut, u64 nth) {
    return (i64)(cut.head + 16 * nth) - 16;
}

/* Eight bytes, from any offset, of the words `first + i * STEP`. */
DEVICE u64 counted(u64 first, i64 offset) {
    u64 word = first + (u64)(offset >> 3) * STEP;
    unsigned shift = 8 * (offset & 7);
    return shift ? word >> shift | (word + STEP) << (64 - shift) : word;
}

/* With a `period`, the table repeats from chunk 0 on. Without one, words count from `first`. */
DEVICE chunk expected(struct cut cut, u64 nth, u64 first, const chunk *table, u64 period) {
    if (period)
        return table[nth % period];
    chunk words = {counted(first, offset_of(cut, nth)), counted(first, offset_of(cut, nth) + 8)};
    return words;
}

/* The first 32 threads take one byte each of the two ends. */
DEVICE u64 end_chunk(struct cut cut) {
    return THREAD < 16 ? 0 : cut.whole + 1;
}

DEVICE u64 end_offset(struct cut cut) {
    return (u64)offset_of(cut, end_chunk(cut)) + THREAD % 16;
}

DEVICE u8 end_byte(chunk words) {
    return (u8)((THREAD & 8 ? words[1] : words[0]) >> 8 * (THREAD % 8));
}

KERNEL fill(u8 *bytes, u64 len, u64 first, const chunk *table, u64 period, u64 mask) {
    struct cut cut = cut_of(bytes, len);
    chunk masks = {mask, mask};
    for (u64 nth = 1 + THREAD; nth <= cut.whole; nth += THREADS)
        *(chunk *)(bytes + offset_of(cut, nth)) = expected(cut, nth, first, table, period) ^ masks;
    if (THREAD < 32 && end_offset(cut) < len)
        bytes[end_offset(cut)] = end_byte(expected(cut, end_chunk(cut), first, table, period) ^ masks);
}

/* Each thread that finds a wrong byte stores 1 in `verdict`. The first also signs with `run`,
 * so that a kernel which never ran cannot pass for one that found nothing. */
KERNEL check(const u8 *bytes, u64 len, u64 first, const chunk *table, u64 period, u64 *verdict,
             u64 *signature, u64 run) {
    struct cut cut = cut_of(bytes, len);
    chunk differences = {0, 0};
    for (u64 nth = 1 + THREAD; nth <= cut.whole; nth += THREADS)
        differences |=
            *(const chunk *)(bytes + offset_of(cut, nth)) ^ expected(cut, nth, first, table, period);
    u64 wrong = differences[0] | differences[1];
    if (THREAD < 32 && end_offset(cut) < len)
        wrong |= bytes[end_offset(cut)] ^ end_byte(expected(cut, end_chunk(cut), first, table, period));
    if (wrong)
        *verdict = 1;
    if (THREAD == 0)
        *signature = run;
}

/* In the order of src/worker/memory/cuda/kernels.rs. */
enum { INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64, FLOAT, DOUBLE };
enum { MIN, MAX, SUM, PROD, BOR, BAND, BXOR, LOR, LAND, LXOR };

/* Sums and products of integers are unsigned, and so wrap. */
#define ARITHMETIC(wide, otherwise)                                   \
    (op == MIN    ? (a < b ? a : b)                                   \
     : op == MAX  ? (a > b ? a : b)                                   \
     : op == SUM  ? (wide)a + (wide)b                                 \
     : op == PROD ? (wide)a * (wide)b                                 \
                  : otherwise)
#define BITS                                                          \
    (op == BOR    ? a | b                                             \
     : op == BAND ? a & b                                             \
     : op == BXOR ? a ^ b                                             \
     : op == LOR  ? a || b                                            \
     : op == LAND ? a && b                                            \
                  : !a != !b)
#define EACH(type, result)                                            \
    for (u64 nth = THREAD; nth < len / sizeof(type); nth += THREADS) { \
        type a = ((type *)total)[nth], b = ((const type *)incoming)[nth]; \
        ((type *)total)[nth] = (type)result;                          \
    }                                                                 \
    break
#define INTEGER(type) EACH(type, ARITHMETIC(u64, (u64)BITS))
#define REAL(type) EACH(type, ARITHMETIC(type, a))

/* One step of a reduction over plain messages. */
KERNEL combine(u8 *total, u64 len, const u8 *incoming, u64 datatype, u64 op) {
    switch (datatype) {
    case INT8: INTEGER(signed char);
    case UINT8: INTEGER(u8);
    case INT16: INTEGER(short);
    case UINT16: INTEGER(unsigned short);
    case INT32: INTEGER(int);
    case UINT32: INTEGER(unsigned);
    case INT64: INTEGER(i64);
    case UINT64: INTEGER(u64);
    case FLOAT: REAL(float);
    case DOUBLE: REAL(double);
    }
}

/* Rewrites a byte of each page with its own value, which brings a managed page here. */
KERNEL touch(volatile u8 *bytes, u64 len) {
    for (u64 offset = THREAD * PAGE; offset < len; offset += THREADS * PAGE)
        bytes[offset] = bytes[offset];
    if (THREAD == 0)
        bytes[len - 1] = bytes[len - 1];
}

/* Each step needs the one before. The value settles at 2, so nothing is ever stored. */
KERNEL spin(u64 steps, float *never) {
    float value = (float)(THREAD & 1);
    for (u64 step = 0; step < steps; step++)
        value = value * 0.5f + 1.0f;
    if (value < 0)
        *never = value;
}
