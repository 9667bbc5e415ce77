/* The layers that many rules are made of, with their shapes worked out. */
#include "ir/rule.h"

#define NUMPY "auto_broadcast=\"numpy\""

wire new_constant(translator *t, tensor form) {
    form.known = true;
    form.data = ir_allocate(t->m, tensor_bytes(&form), 1);
    return (wire){form};
}

wire scalar(translator *t, linnet_type type, double x) {
    wire w = new_constant(t, (tensor){type});
    if (w.t.data)
        set_real(&w.t, 0, x);
    return w;
}

wire integers(translator *t, const int64_t *items, int count) {
    wire w = new_constant(t, FORM(LINNET_INT64, count));
    if (w.t.data)
        memcpy(w.t.data, items, tensor_bytes(&w.t));
    return w;
}

wire integer(translator *t, int64_t x) {
    wire w = integers(t, &x, 1);
    w.t.rank = 0;
    return w;
}

wire axis_range(translator *t, int begin, int end) {
    int64_t axes[MAX_RANK] = {0};
    for (int axis = begin; axis < end; axis++)
        axes[axis - begin] = axis;
    return integers(t, axes, end - begin);
}

static tensor with_type(tensor form, linnet_type type) {
    form.type = type;
    return form;
}

static tensor joint_shape(tensor a, tensor b) {
    tensor joint = a.rank < b.rank ? b : a;
    const tensor *other = a.rank < b.rank ? &a : &b;
    for (int back = 1; back <= other->rank; back++)
        joint.dims[joint.rank - back] =
            max_int(joint.dims[joint.rank - back], other->dims[other->rank - back]);
    return joint;
}

wire unary(translator *t, const char *type, wire x) {
    return LAYER(t, type, 1, NULL, x.t, x);
}

wire binary(translator *t, const char *type, wire a, wire b) {
    bool compares = strstr(type, "Equal") || same_text(type, "Less") || same_text(type, "Greater");
    tensor result = with_type(joint_shape(a.t, b.t), compares ? LINNET_BOOL : a.t.type);
    /* ONNX's integer quotients round towards zero. */
    const char *attributes = same_text(type, "Divide") && !type_in(a.t.type, REALS) ? NUMPY
                                 " m_pythondiv=\"false\""
                                                                                    : NUMPY;
    return LAYER(t, type, same_text(type, "Mod") ? 2 : 1, attributes, result, a, b);
}

wire binary_with(translator *t, const char *type, wire a, double b) {
    return binary(t, type, a, scalar(t, a.t.type, b));
}

wire choose(translator *t, wire condition, wire a, wire b) {
    tensor values = joint_shape(a.t, b.t);
    tensor result = with_type(joint_shape(values, condition.t), a.t.type);
    /* The specification lets the values stretch the condition, and not the other way round. */
    if (!tensor_same_shape(&values, &result))
        b = broadcast(t, b, result);
    return LAYER(t, "Select", 1, NUMPY, result, condition, a, b);
}

wire convert(translator *t, wire x, linnet_type type) {
    if (x.t.type == type)
        return x;
    const char *attributes = ir_format(t->m, "destination_type=\"%s\"", ir_element_type(type));
    return LAYER(t, "Convert", 1, attributes, with_type(x.t, type), x);
}

wire reshape(translator *t, wire x, tensor form) {
    if (x.t.known || tensor_same_shape(&x.t, &form)) {
        tensor_copy_shape(&x.t, &form);
        return x;
    }
    form.type = x.t.type;
    /* A Reshape to no axes would need an empty constant. */
    wire y = form.rank ? LAYER(t, "Reshape", 1, "special_zero=\"false\"", form, x,
                               integers(t, form.dims, form.rank))
                       : LAYER(t, "Squeeze", 1, NULL, form, x, axis_range(t, 0, x.t.rank));
    y.source = x.source;
    return y;
}

wire broadcast(translator *t, wire x, tensor form) {
    if (tensor_count(&x.t) == tensor_count(&form))
        return reshape(t, x, form);
    return LAYER(t, "Broadcast", 3, "mode=\"numpy\"", with_type(form, x.t.type), x,
                 integers(t, form.dims, form.rank));
}

wire along_axis(translator *t, wire vector, int axis, int rank) {
    tensor form = {.rank = rank};
    for (int i = 0; i < rank; i++)
        form.dims[i] = i == axis ? (int64_t)tensor_count(&vector.t) : 1;
    return reshape(t, vector, form);
}

wire transpose(translator *t, wire x, const int64_t *order) {
    tensor result = x.t;
    for (int axis = 0; axis < x.t.rank; axis++)
        result.dims[axis] = x.t.dims[order[axis]];
    return x.t.rank < 2 ? x
                        : LAYER(t, "Transpose", 1, NULL, result, x, integers(t, order, x.t.rank));
}

wire concatenate(translator *t, int axis, const wire *parts, size_t count) {
    tensor result = parts->t;
    for (size_t i = 1; i < count; i++)
        result.dims[axis] += parts[i].t.dims[axis];
    ir_operation what = {"Concat", 1, ir_format(t->m, "axis=\"%d\"", axis)};
    return count == 1 ? *parts : ir_add(t->m, what, result, parts, count);
}

wire slice(translator *t, wire x, const int64_t *starts, const int64_t *steps, tensor form) {
    int64_t ends[MAX_RANK] = {0}, strides[MAX_RANK] = {0}, open[MAX_RANK] = {0},
            none[MAX_RANK] = {0};
    int rank = x.t.rank;
    bool is_whole = tensor_same_shape(&x.t, &form);
    for (int axis = 0; axis < rank; axis++) {
        strides[axis] = steps && form.dims[axis] > 1 ? steps[axis] : 1;
        int64_t last = starts[axis] + (form.dims[axis] - 1) * strides[axis];
        ends[axis] = strides[axis] > 0 ? last + 1 : max_int(last - 1, 0);
        /* No number says "before the first". */
        open[axis] = strides[axis] < 0 && !last;
        is_whole &= strides[axis] > 0;
    }
    if (is_whole)
        return x;
    const char *zeros = ir_list(t->m, none, rank);
    const char *masks = ir_format(t->m,
                                  "begin_mask=\"%s\" end_mask=\"%s\" new_axis_mask=\"%s\" "
                                  "shrink_axis_mask=\"%s\" ellipsis_mask=\"%s\"",
                                  zeros, ir_list(t->m, open, rank), zeros, zeros, zeros);
    return LAYER(t, "StridedSlice", 1, masks, with_type(form, x.t.type), x,
                 integers(t, starts, rank), integers(t, ends, rank), integers(t, strides, rank));
}

wire slice_axis(translator *t, wire x, int axis, int64_t start, int64_t count) {
    int64_t starts[MAX_RANK] = {0};
    tensor form = x.t;
    starts[axis] = start;
    form.dims[axis] = count;
    return slice(t, x, starts, NULL, form);
}

wire pad(translator *t, wire x, const int64_t *before, const int64_t *after, const char *mode,
         wire value) {
    tensor result = x.t;
    for (int axis = 0; axis < x.t.rank; axis++)
        result.dims[axis] += before[axis] + after[axis];
    if (tensor_same_shape(&result, &x.t))
        return x;
    const wire inputs[] = {x, integers(t, before, x.t.rank), integers(t, after, x.t.rank), value};
    return ir_add(t->m, (ir_operation){"Pad", 1, ir_format(t->m, "pad_mode=\"%s\"", mode)}, result,
                  inputs, same_text(mode, "constant") ? 4 : 3);
}

wire reduce(translator *t, const char *type, wire x, unsigned axes) {
    tensor result = x.t;
    numbers listed = {0};
    for (int axis = 0; axis < x.t.rank; axis++) {
        if (axes >> axis & 1) {
            result.dims[axis] = 1;
            listed.at[listed.count++] = axis;
        }
    }
    bool is_norm = same_text(type, "ReduceL1") || same_text(type, "ReduceL2");
    if (!listed.count)
        return is_norm ? unary(t, "Abs", x) : x;
    return LAYER(t, type, is_norm ? 4 : 1, "keep_dims=\"true\"", result, x,
                 integers(t, listed.at, listed.count));
}

wire softmax(translator *t, wire x, int axis) {
    return LAYER(t, "SoftMax", 1, ir_format(t->m, "axis=\"%d\"", axis), x.t, x);
}

wire multiply(translator *t, wire a, bool transpose_a, wire b, bool transpose_b, tensor result) {
    const char *attributes =
        ir_format(t->m, "transpose_a=\"%s\" transpose_b=\"%s\"", transpose_a ? "true" : "false",
                  transpose_b ? "true" : "false");
    result.type = a.t.type;
    return LAYER(t, "MatMul", 1, attributes, result, a, b);
}

wire scaled(translator *t, wire x, double factor) {
    return factor == 1 ? x : binary_with(t, "Multiply", x, factor);
}
