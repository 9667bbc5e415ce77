/* How an operator is translated. A rule reads its node and adds layers. Linnet has checked the node
 * already, and every shape is fixed. If a rule leaves an attribute unread or an output unset, the
 * node is declined, so a new form of an operator is never mistaken for an old one. */
#ifndef LINNET_NPU_RULE_H
#define LINNET_NPU_RULE_H

#include "ir/translate.h"

#include <string.h>

#define REALS (TYPE_BIT(LINNET_FLOAT32) | TYPE_BIT(LINNET_FLOAT16))
#define NUMBERS (REALS | TYPES_INDEX)
#define PLAIN_TYPES (NUMBERS | TYPES_BYTE | TYPES_BOOL)

/* Below MAX_RANK, to leave room for the axes that rules add. */
enum { HIGHEST_RANK = 8 };
enum { SPATIAL_AXES = 3 };

typedef struct translator translator;

typedef struct rule {
    const char *op_type; /* with its domain and a dot in front, unless that is ONNX's own */
    void (*translate)(translator *t);
    type_set types;    /* of the first input */
    const char *layer; /* for rules that several operators share */
    unsigned opset;
    type_set more_types; /* that its other values may have, beyond PLAIN_TYPES */
} rule;

typedef struct {
    wire w;
    bool is_set;
    size_t input; /* its place among the graph's inputs */
} translated_value;

typedef struct index_check {
    struct index_check *next;
    const linnet_value *value;
    wire w;
    index_limits limits;
} index_check;

/* The real numbers that stand in for a quantised operator's values: see as_real_operator. */
typedef struct {
    const wire *inputs;
    size_t input_count;
    wire output;
} real_operands;

struct translator {
    ir_model *m;
    translated_value *values; /* by their indices */
    const linnet_node *node;
    const rule *rule;
    uint64_t read_attributes; /* as bits */
    index_check *checks;      /* which become outputs */
    real_operands *operands;  /* null as a rule */
    wire largest_divisor;     /* an output too, if it has a type */
};

#define DECLINE(t, ...) ir_object((t)->m, __VA_ARGS__)

/* ---- Reading the node: node.c ---- */

bool has_input(const translator *t, size_t slot);
bool has_output(const translator *t, size_t slot);
wire input(translator *t, size_t slot);
/* An input's type and shape, without reading it. */
tensor input_form(const translator *t, size_t slot);
tensor output_form(const translator *t, size_t slot);
/* Does nothing for an omitted output. */
void set_output(translator *t, size_t slot, wire w);
/* Declines the node, and gives false, if the input is there and is not a constant. */
bool expect_constant(translator *t, size_t slot);

/* Null if absent. Asking counts as reading. */
const linnet_attribute *find_attribute(translator *t, const char *name);
int64_t int_attribute(translator *t, const char *name, int64_t fallback);
double real_attribute(translator *t, const char *name, double fallback);
const char *text_attribute(translator *t, const char *name, const char *fallback);
/* Counted from the front. */
int axis_attribute(translator *t, int64_t fallback, int rank);

typedef struct {
    int count; /* 0 if absent */
    int64_t at[2 * MAX_RANK];
} numbers;

numbers list_attribute(translator *t, const char *name);
/* A constant input, or else the attribute that older opsets have for it, if `older` names one. */
numbers list_input(translator *t, size_t slot, const char *older);

static inline int from_front(int64_t axis, int rank) {
    return (int)(axis < 0 ? axis + rank : axis);
}
static inline bool same_text(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

/* An input whose elements index `count` axes of these sizes in turn, and which each run checks. A
 * constant is checked now, and counted from the front. */
wire index_input(translator *t, size_t slot, const int64_t *sizes, size_t count);

/* Translates the node's attributes as those of this operator of ONNX's, on these inputs. */
wire as_real_operator(translator *t, const char *op_type, const wire *inputs, size_t count);

/* ---- Float16: float16.c ---- */

/* A constant input of the node, with what is beyond float16 replaced. */
wire within_float16(translator *t, wire constant);
/* The quotient. An overflow of the divisor would make it 0, so the host is shown that. */
wire divide(translator *t, wire a, wire b);
/* Divides the rows whose squares would overflow by a factor. They lie along these axes. */
wire safe_to_square(translator *t, wire x, unsigned axes);

/* ---- Common layers: layers.c ---- */

#define WIRES(...) (const wire[]){__VA_ARGS__}, COUNT_OF(((const wire[]){__VA_ARGS__}))
#define LAYER(t, type, opset, attributes, result, ...)                                             \
    ir_add((t)->m, (ir_operation){type, opset, attributes}, result, WIRES(__VA_ARGS__))
#define FORM(of_type, ...)                                                                         \
    (tensor) {                                                                                     \
        of_type, (int)COUNT_OF(((int64_t[]){__VA_ARGS__})), .dims = { __VA_ARGS__ }                \
    }

/* A constant of zeros for the caller to fill in. Its data is null if memory ran out. */
wire new_constant(translator *t, tensor form);
wire scalar(translator *t, linnet_type type, double x);
wire integer(translator *t, int64_t x);
wire integers(translator *t, const int64_t *items, int count);
/* The axes from `begin` up to `end`, as a constant. */
wire axis_range(translator *t, int begin, int end);

wire unary(translator *t, const char *type, wire x);
/* With NumPy's broadcasting. A comparison gives booleans. */
wire binary(translator *t, const char *type, wire a, wire b);
wire binary_with(translator *t, const char *type, wire a, double b);
wire choose(translator *t, wire condition, wire a, wire b);
wire convert(translator *t, wire x, linnet_type type);
/* These take only the shape of `form`. */
wire reshape(translator *t, wire x, tensor form);
wire broadcast(translator *t, wire x, tensor form);
/* A vector, reshaped to lie along one axis of a tensor of this rank. */
wire along_axis(translator *t, wire vector, int axis, int rank);
wire transpose(translator *t, wire x, const int64_t *order);
wire concatenate(translator *t, int axis, const wire *parts, size_t count);
/* As many elements of each axis as `form` has. */
wire slice(translator *t, wire x, const int64_t *starts, const int64_t *steps, tensor form);
wire slice_axis(translator *t, wire x, int axis, int64_t start, int64_t count);
/* `value` is only for the mode "constant". */
wire pad(translator *t, wire x, const int64_t *before, const int64_t *after, const char *mode,
         wire value);
/* Over the axes whose bits are set, which keep size 1. */
wire reduce(translator *t, const char *type, wire x, unsigned axes);
wire softmax(translator *t, wire x, int axis);
/* A matrix product. */
wire multiply(translator *t, wire a, bool transpose_a, wire b, bool transpose_b, tensor result);
wire scaled(translator *t, wire x, double factor);

static inline unsigned axes_between(int begin, int end) {
    return (1u << end) - (1u << begin);
}

#endif
