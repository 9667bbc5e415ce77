/* Saving a model as a session compiled it. docs/plugins.md has an example. */
#ifndef LINNET_SAVE_H
#define LINNET_SAVE_H

#include <linnet/linnet.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Where a constant's bytes lie, as ONNX's external data. */
typedef struct linnet_external_place {
    const char *file; /* relative to the model; null keeps the constant inside the model */
    uint64_t offset;
} linnet_external_place;

/* The result is an ONNX model. Each part that a plugin compiled becomes an EPContext node, and the
 * other nodes are the simplified ones. Inputs that have a default become constants. */
typedef struct linnet_save_options {
    size_t size;
    const char *path; /* of the model, not ending in .ort; plugins put their files beside it */
    int embed;        /* not 0: plugins put what they compiled inside the model instead */
    int must_compile; /* not 0: a model with no compiled part is an error */
    /* May be null. Gets the whole model in place of the file, and `path` may then be null. */
    linnet_status *(*write)(void *context, const void *bytes, size_t size);
    /* May be null. Asked about each constant, whose elements may have any alignment. If it names a
     * file, it must put them there itself. The name must last until the next call. */
    linnet_status *(*place)(void *context, const char *name, const linnet_tensor *constant,
                            linnet_external_place *place);
    void *context;
} linnet_save_options;

#define LINNET_SAVE_OPTIONS_INIT                                                                   \
    { sizeof(linnet_save_options), NULL, 0, 0, NULL, NULL, NULL }

#ifdef __cplusplus
}
#endif

#endif
