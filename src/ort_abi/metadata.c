#include "ort_abi/metadata.h"

#include "base/region.h"
#include "ort_abi/key_values.h"
#include "ort_abi/memory.h"

#include <stdlib.h>

struct OrtModelMetadata {
    region memory;
    const char *producer, *graph_name, *domain, *description, *graph_description;
    int64_t version;
    OrtKeyValuePairs properties;
};

void ort_ReleaseModelMetadata(OrtModelMetadata *m) {
    if (!m)
        return;
    region_free(&m->memory);
    key_values_free(&m->properties);
    free(m);
}

OrtStatus *metadata_create(const linnet_info *info, OrtModelMetadata **out) {
    OrtModelMetadata *m = calloc(1, sizeof *m);
    ORT_NEED(m);
    m->producer = region_text(&m->memory, info->producer);
    m->graph_name = region_text(&m->memory, info->graph_name);
    m->domain = region_text(&m->memory, info->domain);
    m->description = region_text(&m->memory, info->description);
    m->graph_description = region_text(&m->memory, info->graph_description);
    m->version = info->model_version;
    bool whole =
        m->producer && m->graph_name && m->domain && m->description && m->graph_description;
    for (size_t i = 0; whole && i < info->property_count; i++)
        whole = key_values_set(&m->properties, info->properties[i].key, info->properties[i].value);
    if (!whole) {
        ort_ReleaseModelMetadata(m);
        return no_memory();
    }
    *out = m;
    return NULL;
}

#define TEXT_GETTER(Name, field)                                                                   \
    OrtStatus *ort_ModelMetadataGet##Name(const OrtModelMetadata *m, OrtAllocator *allocator,      \
                                          char **out) {                                            \
        GIVEN(m);                                                                                  \
        return give_text(allocator, m->field, out);                                                \
    }

TEXT_GETTER(ProducerName, producer)
TEXT_GETTER(GraphName, graph_name)
TEXT_GETTER(Domain, domain)
TEXT_GETTER(Description, description)
TEXT_GETTER(GraphDescription, graph_description)

OrtStatus *ort_ModelMetadataGetVersion(const OrtModelMetadata *m, int64_t *out) {
    GIVEN(m && out);
    *out = m->version;
    return NULL;
}

OrtStatus *ort_ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata *m,
                                                    OrtAllocator *allocator, const char *key,
                                                    char **out) {
    GIVEN(m && key && out);
    const char *value = key_values_get(&m->properties, key);
    *out = NULL;
    return value ? give_text(allocator, value, out) : NULL;
}

OrtStatus *ort_ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata *m,
                                                     OrtAllocator *allocator, char ***keys,
                                                     int64_t *count) {
    GIVEN(m && keys && count);
    ORT_TRY(
        give_texts(allocator, (const char *const *)m->properties.keys, m->properties.count, keys));
    *count = (int64_t)m->properties.count;
    return NULL;
}
