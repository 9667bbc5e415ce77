/* Tensors, sequences and maps, as callers hold them. Any thread may share or release a value. */
#ifndef LINNET_ORT_ABI_VALUE_H
#define LINNET_ORT_ABI_VALUE_H

#include "ort_abi/memory.h"
#include "ort_abi/types.h"

struct OrtValue {
    ref_count references; /* 0 for a value that is only lent for a call */
    linnet_type type;
    bool is_external; /* `data` is a caller's or a plugin's memory, and not the engine's */
    size_t rank;
    int64_t dims[LINNET_MAX_RANK];
    size_t size; /* of the elements, in bytes */
    void *data;
    OrtMemoryInfo memory;
    OrtAllocator *deleter; /* frees external data; may be null */
    /* Owned, unless the value is lent. External data has one only if the host can read it where it
     * is, and that tensor calls it host memory even if it is pinned. */
    linnet_tensor *tensor;
};

/* Takes over the tensor, even on failure. */
OrtStatus *value_adopt(linnet_tensor *t, const OrtMemoryInfo *memory, OrtValue **out);
/* A value that owns a copy of the elements, which are in host memory at any alignment. */
OrtStatus *value_copy(linnet_type type, const int64_t *dims, size_t rank, const void *data,
                      OrtValue **out);
/* Another reference to the same elements. A lent value is copied. */
OrtStatus *value_share(const OrtValue *value, OrtValue **out);

/* An optional that holds nothing. One that holds something is never shown to callers. */
OrtStatus *value_none(linnet_type optional, OrtValue **out);
/* Refuses null, and a value of another kind. */
OrtStatus *value_expect_tensor(const OrtValue *value);
bool value_has_shape(const OrtValue *value, const int64_t *dims, size_t rank);
/* Whether `data` is set and aligned to one element, as the engine's tensors need. */
bool value_is_aligned(const OrtValue *value);

/* These fill in a lent value, which needs no release. A view has no tensor, and holds no strings.
 */
void value_lend(OrtValue *value, const linnet_tensor *t, const OrtMemoryInfo *memory);
OrtStatus *value_view(OrtValue *value, linnet_type type, const int64_t *dims, size_t rank,
                      const void *data, const OrtMemoryInfo *memory);

static inline size_t size_of_tensor(const linnet_tensor *t) {
    return (linnet_tensor_count(t) * linnet_type_bits(linnet_tensor_type(t)) + 7) / 8;
}

#endif
