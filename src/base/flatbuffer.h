/* FlatBuffers, read in place and checked as they are read. After a fault every field is absent, so
 * a reader needs to look at `fault` only once, when it has finished. */
#ifndef LINNET_BASE_FLATBUFFER_H
#define LINNET_BASE_FLATBUFFER_H

#include "base/protobuf.h"
#include "base/status.h"

typedef enum { FLAT_INTACT, FLAT_OUTSIDE, FLAT_MALFORMED, FLAT_ALIASED } flat_fault;

typedef struct {
    span bytes;
    /* Offsets may alias, so that a small file stands for an enormous tree. Every visit to a table,
     * a vector or a string spends its size from this. */
    size_t budget;
    flat_fault fault; /* the first */
} flat_file;

/* `at` is 0 for an absent one, which has no fields. */
typedef struct {
    flat_file *file;
    size_t at, size;
    span slots; /* of its vtable */
} flat_table;

/* A vector of tables or of strings. */
typedef struct {
    flat_file *file;
    size_t at, count;
} flat_list;

flat_table flat_open(flat_file *file, span bytes);
/* The file's fault, or the call's stop. */
linnet_status *flat_check(const flat_file *file);

/* A signed integer of 1, 4 or 8 bytes. */
int64_t flat_integer(flat_table t, unsigned slot, size_t width, int64_t fallback);
float flat_float(flat_table t, unsigned slot);
flat_table flat_child(flat_table t, unsigned slot);
/* These two have a null address if they are absent. A vector may have any alignment. */
span flat_string(flat_table t, unsigned slot);
span flat_scalars(flat_table t, unsigned slot, size_t width);

flat_list flat_list_of(flat_table t, unsigned slot);
flat_table flat_table_at(flat_list list, size_t index);
span flat_string_at(flat_list list, size_t index);

/* For loops over a list, which should end at a fault. */
static inline bool flat_has(flat_list list, size_t index) {
    return index < list.count && !list.file->fault;
}

#endif
