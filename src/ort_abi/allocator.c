/* The allocators that callers are given, and calls through any allocator. */
#include "base/lock.h"
#include "ort_abi/block_table.h"
#include "ort_abi/key_values.h"
#include "ort_abi/memory.h"
#include "platform/locks.h"
#include "platform/memory.h"

#include <stdlib.h>
#include <string.h>

static void *heap_alloc(OrtAllocator *self, size_t size) {
    (void)self;
    return size && size < SIZE_CEILING ? os_allocate_aligned(CACHE_LINE, round_up(size, CACHE_LINE))
                                       : NULL;
}

static void heap_free(OrtAllocator *self, void *data) {
    (void)self;
    os_free_aligned(data);
}

static const OrtMemoryInfo *heap_info(const OrtAllocator *self) {
    (void)self;
    return &CPU_MEMORY;
}

static OrtStatus *no_stats(const OrtAllocator *self, OrtKeyValuePairs **out) {
    (void)self;
    return key_values_clone(NULL, out);
}

OrtAllocator *default_allocator(void) {
    static OrtAllocator heap = {ORT_API_VERSION, heap_alloc, heap_free,
                                heap_info,       heap_alloc, no_stats};
    return &heap;
}

OrtStatus *ort_GetAllocatorWithDefaultOptions(OrtAllocator **out) {
    GIVEN(out);
    *out = default_allocator();
    return NULL;
}

/* ONNX Runtime reports the size of a block as a multiple of this. */
enum { REPORTED_UNIT = 256 };

typedef struct {
    OrtAllocator functions; /* first, so that the two convert */
    ref_count references;
    OrtMemoryInfo info;
    linnet_allocator *engine;
    bool is_arena;
    os_mutex lock; /* guards the next three */
    block_table blocks;
    size_t largest, reserves;
    char device[];
} exposed;

static void *take(exposed *a, size_t size, bool is_reserve) {
    linnet_tensor *block;
    if (!size || !status_ignore(linnet_tensor_allocate(a->engine, LINNET_UINT8,
                                                       &(int64_t){(int64_t)size}, 1, &block)))
        return NULL;
    lock_take(&a->lock);
    bool is_listed = block_table_add(&a->blocks, block);
    a->largest = max_size(a->largest, round_up(size, REPORTED_UNIT));
    a->reserves += is_reserve;
    lock_drop(&a->lock);
    if (is_listed)
        return linnet_tensor_data(block);
    linnet_tensor_release(block);
    return NULL;
}

static void *exposed_alloc(OrtAllocator *self, size_t size) {
    return take((exposed *)self, size, false);
}

static void *exposed_reserve(OrtAllocator *self, size_t size) {
    return take((exposed *)self, size, true);
}

static void exposed_free(OrtAllocator *self, void *data) {
    exposed *a = (exposed *)self;
    lock_take(&a->lock);
    linnet_tensor *block = block_table_remove(&a->blocks, data);
    lock_drop(&a->lock);
    linnet_tensor_release(block);
}

const OrtMemoryInfo *allocator_memory(const OrtAllocator *allocator) {
    return &((const exposed *)allocator)->info;
}

static OrtStatus *arena_stats(const OrtAllocator *self, OrtKeyValuePairs **out) {
    exposed *a = (exposed *)self;
    linnet_allocator_stats s = LINNET_ALLOCATOR_STATS_INIT;
    linnet_allocator_get_stats(a->engine, &s);
    lock_take(&a->lock);
    const struct {
        const char *key;
        size_t value;
    } rows[] = {{"Limit", s.limit ? s.limit : SIZE_MAX},
                {"InUse", s.in_use},
                {"RequestedInUse", s.in_use},
                {"TotalAllocated", s.reserved},
                {"MaxInUse", s.peak_in_use},
                {"NumAllocs", s.allocations},
                {"NumReserves", a->reserves},
                {"NumArenaExtensions", s.source_allocations - s.source_frees},
                {"NumArenaShrinkages", s.source_frees},
                {"MaxAllocSize", a->largest}};
    lock_drop(&a->lock);
    OrtKeyValuePairs stats = {0};
    bool whole = true;
    for (size_t i = 0; whole && i < COUNT_OF(rows); i++)
        whole = key_values_format(&stats, rows[i].key, "%td", (ptrdiff_t)rows[i].value);
    OrtStatus *status = whole ? key_values_clone(&stats, out) : no_memory();
    key_values_free(&stats);
    return status;
}

static OrtStatus *exposed_shrink(OrtAllocator *self) {
    linnet_allocator_trim(((exposed *)self)->engine);
    return NULL;
}

OrtStatus *allocator_expose(linnet_allocator *engine, const linnet_allocator_options *options,
                            const OrtMemoryInfo *info, OrtAllocator **out) {
    const char *device = options->device ? options->device : "";
    exposed *a = malloc(sizeof *a + strlen(device) + 1);
    if (!a) {
        linnet_allocator_release(engine);
        return no_memory();
    }
    bool is_arena = options->strategy == LINNET_ARENA;
    *a = (exposed){{ORT_API_VERSION, exposed_alloc, exposed_free, allocator_memory, exposed_reserve,
                    is_arena ? arena_stats : no_stats, NULL, exposed_shrink},
                   1,
                   *info,
                   engine,
                   is_arena};
    memcpy(a->device, device, strlen(device) + 1);
    os_mutex_init(&a->lock);
    *out = &a->functions;
    return NULL;
}

static exposed *as_exposed(const OrtAllocator *allocator) {
    return allocator && allocator->Alloc == exposed_alloc ? (exposed *)allocator : NULL;
}

OrtAllocator *allocator_share(OrtAllocator *allocator) {
    if (as_exposed(allocator))
        ref_retain(&as_exposed(allocator)->references);
    return allocator;
}

linnet_allocator *allocator_engine(const OrtAllocator *allocator) {
    return as_exposed(allocator) ? as_exposed(allocator)->engine : NULL;
}

bool allocator_is_arena(const OrtAllocator *allocator) {
    return ((const exposed *)allocator)->is_arena;
}

const char *allocator_device(const OrtAllocator *allocator) {
    return ((const exposed *)allocator)->device;
}

void ort_ReleaseAllocator(OrtAllocator *allocator) {
    exposed *a = as_exposed(allocator);
    if (!a || !ref_release(&a->references))
        return;
    block_table_free(&a->blocks);
    linnet_allocator_release(a->engine);
    os_mutex_destroy(&a->lock);
    free(a);
}

OrtStatus *ort_AllocatorAlloc(OrtAllocator *allocator, size_t size, void **out) {
    GIVEN(allocator && out);
    *out = allocator->Alloc(allocator, size);
    return *out || !size
               ? NULL
               : fail(ORT_RUNTIME_EXCEPTION, "out of memory: cannot allocate %zu bytes", size);
}

OrtStatus *ort_AllocatorFree(OrtAllocator *allocator, void *data) {
    GIVEN(allocator);
    allocator->Free(allocator, data);
    return NULL;
}

OrtStatus *ort_AllocatorGetInfo(const OrtAllocator *allocator, const OrtMemoryInfo **out) {
    GIVEN(allocator && out);
    *out = allocator->Info(allocator);
    return NULL;
}

OrtStatus *ort_AllocatorGetStats(const OrtAllocator *allocator, OrtKeyValuePairs **out) {
    GIVEN(allocator && out);
    return (allocator->version >= 23 && allocator->GetStats ? allocator->GetStats
                                                            : no_stats)(allocator, out);
}

OrtStatus *give_bytes(OrtAllocator *allocator, size_t size, void *pointer) {
    if (!allocator || !pointer)
        return BAD_ARGUMENT("the allocator or the place for the result is null");
    void *data = size ? allocator->Alloc(allocator, size) : NULL;
    memcpy(pointer, &data, sizeof data);
    return data || !size ? NULL : no_memory();
}

OrtStatus *give_text(OrtAllocator *allocator, const char *text, char **out) {
    size_t size = strlen(text) + 1;
    ORT_TRY(give_bytes(allocator, size, out));
    memcpy(*out, text, size);
    return NULL;
}

OrtStatus *give_texts(OrtAllocator *allocator, const char *const *texts, size_t count,
                      char ***out) {
    ORT_TRY(give_bytes(allocator, count * sizeof(char *), out));
    for (size_t i = 0; i < count; i++) {
        OrtStatus *status = give_text(allocator, texts[i], &(*out)[i]);
        if (!status)
            continue;
        while (i--)
            allocator->Free(allocator, (*out)[i]);
        allocator->Free(allocator, *out);
        *out = NULL;
        return status;
    }
    return NULL;
}

OrtStatus *fill_text(const char *text, char *out, size_t *size) {
    size_t room = *size;
    *size = strlen(text) + 1;
    if (out && room < *size)
        return BAD_ARGUMENT("the buffer has %zu bytes, and the text needs %zu", room, *size);
    if (out)
        memcpy(out, text, *size);
    return NULL;
}
