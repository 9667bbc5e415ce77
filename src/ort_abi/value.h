/* Tensors, sequences and maps, as callers hold them. */
#ifndef LINNET_ORT_ABI_VALUE_H
#define LINNET_ORT_ABI_VALUE_H

#include "device/tensor.h"
#include "ort_abi/memory.h"

struct OrtValue {
    ref_count references;  /* 0 for one that is only lent */
    linnet_tensor *tensor; /* `wrapped`, or else a tensor that the value owns unless it is lent */
    OrtMemoryInfo memory;
    OrtAllocator *deleter; /* frees the elements of `wrapped`; may be null */
    linnet_tensor wrapped; /* its `home` is null whatever the memory, and it may be misaligned */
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
/* The value's tensor, or an error for a value of another kind. */
OrtStatus *value_tensor(const OrtValue *value, const tensor **out);

/* These fill in a lent value, which needs no release and must not be moved. */
void value_lend(OrtValue *value, const linnet_tensor *t, const OrtMemoryInfo *memory);
OrtStatus *value_view(OrtValue *value, linnet_type type, const int64_t *dims, size_t rank,
                      const void *data, const OrtMemoryInfo *memory);

#endif
