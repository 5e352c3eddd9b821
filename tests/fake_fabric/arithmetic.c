/* Every atomic op on every datatype, in the C compiler's own arithmetic. */
#include "fake.h"

#define DATATYPES(X) \
    X(FI_INT8, int8_t, INTEGER) X(FI_UINT8, uint8_t, INTEGER) \
    X(FI_INT16, int16_t, INTEGER) X(FI_UINT16, uint16_t, INTEGER) \
    X(FI_INT32, int32_t, INTEGER) X(FI_UINT32, uint32_t, INTEGER) \
    X(FI_INT64, int64_t, INTEGER) X(FI_UINT64, uint64_t, INTEGER) \
    X(FI_INT128, __int128, INTEGER) X(FI_UINT128, unsigned __int128, INTEGER) \
    X(FI_FLOAT, float, REAL) X(FI_DOUBLE, double, REAL) X(FI_LONG_DOUBLE, long double, REAL) \
    X(FI_FLOAT_COMPLEX, float _Complex, COMPLEX) X(FI_DOUBLE_COMPLEX, double _Complex, COMPLEX) \
    X(FI_LONG_DOUBLE_COMPLEX, long double _Complex, COMPLEX)

/* What each op leaves of the target t, given the operand o and the compare value c. */
#define COMPLEX(X) \
    X(FI_SUM, t + o) X(FI_PROD, t * o) X(FI_LOR, t || o) X(FI_LAND, t && o) X(FI_LXOR, !t != !o) \
    X(FI_ATOMIC_READ, t) X(FI_ATOMIC_WRITE, o) \
    X(FI_CSWAP, c == t ? o : t) X(FI_CSWAP_NE, c != t ? o : t)
#define REAL(X) COMPLEX(X) \
    X(FI_MIN, o < t ? o : t) X(FI_MAX, o > t ? o : t) \
    X(FI_CSWAP_LE, c <= t ? o : t) X(FI_CSWAP_LT, c < t ? o : t) \
    X(FI_CSWAP_GE, c >= t ? o : t) X(FI_CSWAP_GT, c > t ? o : t)
#define INTEGER(X) REAL(X) \
    X(FI_BOR, t | o) X(FI_BAND, t & o) X(FI_BXOR, t ^ o) X(FI_MSWAP, (o & c) | (t & ~c))

size_t width_of(enum fi_datatype datatype) {
#define WIDTH(code, type, OPS) datatype == code ? sizeof(type) :
    return DATATYPES(WIDTH) 0;
}

bool is_defined(enum fi_datatype datatype, enum fi_op op) {
#define IS_OP(code, result) op == code ||
#define HAS_OP(code, type, OPS) datatype == code ? (OPS(IS_OP) false) :
    return DATATYPES(HAS_OP) false;
}

void apply(enum fi_datatype datatype, enum fi_op op, void *target, const void *operand,
           const void *compare) {
#define RESULT(code, result) op == code ? (result) :
#define APPLY(code, type, OPS) \
    if (datatype == code) { \
        type t = *(type *)target, o = *(const type *)operand, c = *(const type *)compare; \
        *(type *)target = OPS(RESULT) t; \
    }
    DATATYPES(APPLY)
}
