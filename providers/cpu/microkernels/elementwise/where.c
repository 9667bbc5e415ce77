/* Where, as plain loops for the compiler to vectorise. */
#include "cpu/microkernels/elementwise/elementwise.h"
#include "cpu/microkernels/vector.h"

#define SELECT(type)                                                                               \
    for (size_t i = 0; i < count; i++) {                                                           \
        type yes, no;                                                                              \
        memcpy(&yes, (const char *)a + i * sizeof yes, sizeof yes);                                \
        memcpy(&no, (const char *)b + i * sizeof no, sizeof no);                                   \
        yes = condition[i] ? yes : no;                                                             \
        memcpy((char *)y + i * sizeof yes, &yes, sizeof yes);                                      \
    }                                                                                              \
    break

static void select_kernel(size_t size, void *restrict y, const uint8_t *condition, const void *a,
                          const void *b, size_t count) {
    switch (size) {
    case 1:
        SELECT(uint8_t);
    case 2:
        SELECT(uint16_t);
    case 4:
        SELECT(uint32_t);
    default:
        SELECT(uint64_t);
    }
}

const where_config ISA_SYMBOL(where_config) = {select_kernel};
