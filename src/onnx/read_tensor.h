/* TensorProto, with its elements left in place wherever their encoding allows. */
#ifndef LINNET_ONNX_READ_TENSOR_H
#define LINNET_ONNX_READ_TENSOR_H

#include "base/map.h"
#include "device/objects.h"
#include "onnx/wire.h"

typedef struct {
    const char *path;
    buffer *contents; /* mapped, a slice, or unread */
    os_version version;
} source_file;

/* Slices that hold a model's `bytes`, and then each of its `external_files`. Weights keep their
 * part of one, as they do of a file. */
typedef struct {
    buffer **contents;
    const char *origin;  /* for messages */
    const char *missing; /* set to the location of an external file that was not given */
    region memory;       /* of that */
} held_files;

/* Where elements come from. Fill the first four fields and zero the rest. */
typedef struct {
    buffer *file;                     /* holds the message; null if the caller lent it */
    bool copy;                        /* the message may be freed after reading */
    const char *folder;               /* of external data; may be null */
    const linnet_load_options *given; /* may be null */
    bool may_defer;      /* large external data may be left unread, with null elements */
    size_t small_copies; /* bytes of the tensors that got copies of their own from files */
    span original;       /* of a model that was translated: its external data lies in this */
    held_files *held;    /* may be null; only where there are no files */
    map by_location;
    source_file *files;
    size_t file_count;
    region memory;
    bool *is_placed; /* for each of the given constants: it has replaced a tensor */
} tensor_source;

/* Opens a file as `copy_files` says. The source holds the reference. */
linnet_status *tensor_source_open(tensor_source *source, const char *path, bool is_model,
                                  buffer **out);
void tensor_source_close(tensor_source *source);

span tensor_proto_name(span message);

linnet_status *expect_bytes(size_t size, const tensor *t);
/* For a tensor whose elements lie at `bytes`, within `holder` or else in the caller's memory. */
linnet_status *use_bytes(tensor_source *source, span bytes, buffer *holder, bool copy, tensor *t,
                         buffer **memory);
/* For one whose elements are in another file. */
linnet_status *read_external(tensor_source *source, span message, tensor *t, buffer **memory);

/* `memory` gets a reference to whatever holds the elements, even on failure. A tensor of a type
 * that Linnet cannot hold comes back with its type and no elements. */
linnet_status *read_tensor(tensor_source *source, span message, tensor *t, buffer **memory);

/* The same for a SparseTensorProto, which becomes dense. */
linnet_status *read_sparse_tensor(tensor_source *source, span message, tensor *t, buffer **memory);
span sparse_tensor_name(span message);

/* Describes a constant whose sizes are the field `number`. */
linnet_status *read_tensor_shape(span message, uint32_t number, linnet_type type, tensor *t);
/* Fills a string tensor from a repeated field. */
linnet_status *read_string_elements(span message, uint32_t number, tensor *t, buffer **memory);
/* Writes a repeated field as strings end to end, unless `out` is null. Gives their bytes. */
size_t lay_out_strings(span message, uint32_t number, char *out);

#endif
