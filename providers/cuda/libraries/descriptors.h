/* cuDNN's graph API: descriptors, and the choice of an engine for a graph of operations. */
#ifndef LINNET_CUDA_DESCRIPTORS_H
#define LINNET_CUDA_DESCRIPTORS_H

#include "steps.h"

typedef cudnnBackendDescriptor_t descriptor;

enum { MOST_DESCRIPTORS = 32, MOST_OPERATIONS = 3 };

/* The descriptors that make up a plan, which last as long as it does. After a failure, the
 * functions below do nothing. */
typedef struct {
    library_plan common; /* first, so that the two convert */
    const dnn_calls *dnn;
    cudnnStatus_t failure;
    descriptor kept[MOST_DESCRIPTORS], operations[MOST_OPERATIONS], ready;
    int kept_count, operation_count;
} dnn_plan;

typedef struct {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *items;
} dnn_attribute;

#define NUMBERS(name, count, items)                                                                \
    { CUDNN_ATTR_##name, CUDNN_TYPE_INT64, count, items }
#define ONE(name, kind, type, item)                                                                \
    {                                                                                              \
        CUDNN_ATTR_##name, CUDNN_TYPE_##kind, 1, (const type[]) {                                  \
            item                                                                                   \
        }                                                                                          \
    }
#define PART(name, item) ONE(name, BACKEND_DESCRIPTOR, descriptor, item)

/* A finalised descriptor that the plan keeps. */
descriptor add_descriptor(dnn_plan *p, cudnnBackendDescriptorType_t type,
                          const dnn_attribute *attributes, size_t count);
#define DESCRIBE(p, type, ...)                                                                     \
    add_descriptor(p, CUDNN_BACKEND_##type##_DESCRIPTOR, (const dnn_attribute[]){__VA_ARGS__},     \
                   sizeof((const dnn_attribute[]){__VA_ARGS__}) / sizeof(dnn_attribute))

/* Bits of cudnnBackendNumericalNote_t. */
typedef struct {
    unsigned required, refused;
    bool may_compile, may_fall_back;
} engine_wishes;

dnn_plan *begin_dnn_plan(const executable *e, library_plan *common);
/* Takes the heuristic's best engine that meets the wishes. With none, the plan is not usable. */
linnet_status *finish_dnn_plan(const executable *e, dnn_plan *p, engine_wishes wishes);

#endif
