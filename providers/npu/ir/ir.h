/* Writes a model as OpenVINO IR, version 11. It holds no text of the user's: layers are named for
 * their type and number. After a failure calls do nothing, so only the last needs checking. */
#ifndef LINNET_NPU_IR_H
#define LINNET_NPU_IR_H

#include "base/digest.h"
#include "base/map.h"
#include "device/tensor.h"

#include <linnet/provider.h>

/* A growing string. Start from {0}, and free `text`. */
typedef struct {
    char *text;
    size_t size, room;
    bool failed;
} ir_text;

void ir_print(ir_text *to, const char *format, ...) PRINTF_LIKE(2, 3);

/* A layer's output, or else a constant (`t.known`), which gets a layer each time that it is read.
 */
typedef struct {
    tensor t;
    size_t layer, port;
    size_t source; /* one more than the input whose elements these are, or 0 */
} wire;

typedef struct ir_weights {
    const void *data; /* borrowed; these two are its key */
    size_t size;
    size_t offset;
    struct ir_weights *next;
} ir_weights;

#define IR_NO_NODE SIZE_MAX

typedef struct {
    const char *type;
    size_t node; /* what it was written for; none for inputs, results and constants */
} ir_layer;

/* The sizes of the axes that a tensor's elements index in turn. None if they are not indices. */
typedef struct {
    size_t count;
    int64_t sizes[MAX_RANK];
} index_limits;

/* The number of an output that is there only for the host to check its indices. */
#define IR_CHECKED SIZE_MAX
/* The number of an output that is there only for the host to see an overflow. */
#define IR_WATCHED (SIZE_MAX - 1)

typedef struct {
    size_t index; /* the caller's number for it */
    tensor t;
    index_limits limits;
    const linnet_value *checked;
} ir_port;

typedef struct {
    ir_port *at;
    size_t count;
} ir_ports;

typedef struct {
    uint32_t newest_opset; /* that the compiler knows; the rest starts as 0 */
    size_t node;           /* for the layers that follow */
    strbuf objection;      /* the first reason why the model cannot be written */
    bool out_of_memory;
    region memory;
    ir_text xml, edges;
    ir_layer *layers;
    size_t layer_count;
    ir_weights *weights;
    size_t weights_size;
    map known_weights;
    ir_ports inputs, outputs;
} ir_model;

void ir_object(ir_model *m, const char *format, ...) PRINTF_LIKE(2, 3);
/* Zeroed memory that lasts as long as the model. Null after noting the failure. */
void *ir_allocate(ir_model *m, size_t count, size_t size);
/* These last as long as the model too. A list is written "1,2,3". */
const char *ir_format(ir_model *m, const char *format, ...) PRINTF_LIKE(2, 3);
const char *ir_list(ir_model *m, const int64_t *items, int count);
/* With a point, whatever the locale. */
const char *ir_real(ir_model *m, double x);

typedef struct {
    const char *type;
    unsigned opset;
    const char *attributes; /* may be null */
    const tensor *second;   /* a second output, which is on the port after the first */
} ir_operation;

wire ir_add(ir_model *m, ir_operation what, tensor result, const wire *inputs, size_t count);
wire ir_input(ir_model *m, size_t index, tensor t);
void ir_output(ir_model *m, size_t index, wire w);
/* Completes `xml`, or gives the first failure. */
linnet_status *ir_finish(ir_model *m);
void ir_free(ir_model *m);
/* Into `weights_size` bytes of zeros. */
void ir_copy_weights(const ir_model *m, char *to);
/* Adds the XML, and each constant of up to `largest` bytes. */
digest ir_digest(digest so_far, const ir_model *m, size_t largest);

/* Such as "FP32". Null for a type that cannot be written. */
const char *ir_precision(linnet_type type);
/* Such as "f32". */
const char *ir_element_type(linnet_type type);
/* The number of the layer with this name, or SIZE_MAX. */
size_t ir_layer_named(const ir_model *m, const char *name);

#endif
