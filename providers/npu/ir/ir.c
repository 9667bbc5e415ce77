#include "ir/ir.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *precision, *element;
} type_names[] = {[LINNET_FLOAT32] = {"FP32", "f32"}, [LINNET_FLOAT16] = {"FP16", "f16"},
                  [LINNET_INT64] = {"I64", "i64"},    [LINNET_INT32] = {"I32", "i32"},
                  [LINNET_INT16] = {"I16", "i16"},    [LINNET_UINT16] = {"U16", "u16"},
                  [LINNET_INT8] = {"I8", "i8"},       [LINNET_UINT8] = {"U8", "u8"},
                  [LINNET_INT4] = {"I4", "i4"},       [LINNET_UINT4] = {"U4", "u4"},
                  [LINNET_BOOL] = {"BOOL", "boolean"}};

const char *ir_precision(linnet_type type) {
    return (size_t)type < COUNT_OF(type_names) ? type_names[type].precision : NULL;
}

const char *ir_element_type(linnet_type type) {
    return ir_precision(type) ? type_names[type].element : "";
}

/* ---- Text ---- */

static PRINTF_LIKE(2, 0) void print_list(ir_text *to, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    size_t needed = to->size + (size_t)length + 1;
    to->failed |= length < 0;
    if (!to->failed && needed > to->room) {
        char *larger = realloc(to->text, 2 * needed);
        to->failed = !larger;
        to->text = larger ? larger : to->text;
        to->room = 2 * needed;
    }
    if (!to->failed)
        to->size += (size_t)vsnprintf(to->text + to->size, to->room - to->size, format, args);
}

void ir_print(ir_text *to, const char *format, ...) {
    va_list args;
    va_start(args, format);
    print_list(to, format, args);
    va_end(args);
}

void *ir_allocate(ir_model *m, size_t count, size_t size) {
    void *made = region_alloc(&m->memory, max_size(count, 1), size);
    m->out_of_memory |= !made;
    return made;
}

static const char *keep(ir_model *m, ir_text *made) {
    const char *kept = made->failed ? NULL : region_text(&m->memory, made->text);
    free(made->text);
    m->out_of_memory |= !kept;
    return kept ? kept : "";
}

const char *ir_format(ir_model *m, const char *format, ...) {
    ir_text made = {0};
    va_list args;
    va_start(args, format);
    print_list(&made, format, args);
    va_end(args);
    return keep(m, &made);
}

const char *ir_list(ir_model *m, const int64_t *items, int count) {
    ir_text made = {0};
    for (int i = 0; i < count; i++)
        ir_print(&made, "%s%" PRId64, i ? "," : "", items[i]);
    return keep(m, &made);
}

const char *ir_real(ir_model *m, double x) {
    if (isnan(x))
        ir_object(m, "an attribute is NaN");
    char text[40];
    snprintf(text, sizeof text, "%.16e", isnan(x) ? 0 : fmax(-FLT_MAX, fmin(x, FLT_MAX)));
    const char *fraction = text + strspn(text, "-0123456789");
    return ir_format(m, "%.*s.%s", (int)(fraction - text), text,
                     fraction + strcspn(fraction, "0123456789"));
}

void ir_object(ir_model *m, const char *format, ...) {
    if (m->objection.length)
        return;
    char reason[sizeof m->objection.text];
    va_list args;
    va_start(args, format);
    vsnprintf(reason, sizeof reason, format, args);
    va_end(args);
    strbuf_printf(&m->objection, "%s", reason);
}

static bool has_failed(const ir_model *m) {
    return m->out_of_memory || m->objection.length;
}

/* ---- Layers ---- */

static void print_port(ir_model *m, size_t id, const tensor *t, const char *more) {
    ir_print(&m->xml, "<port id=\"%zu\" precision=\"%s\"%s>", id, ir_precision(t->type), more);
    for (int axis = 0; axis < t->rank; axis++)
        ir_print(&m->xml, "<dim>%" PRId64 "</dim>", t->dims[axis]);
    ir_print(&m->xml, "</port>");
}

/* The inputs all have layers. `result` is null for a Result. */
static size_t print_layer(ir_model *m, ir_operation what, size_t node, const tensor *result,
                          const wire *inputs, size_t count) {
    size_t id = m->layer_count;
    m->out_of_memory |= !region_grow(&m->memory, &m->layers, id, sizeof *m->layers);
    if (has_failed(m))
        return 0;
    m->layers[m->layer_count++] = (ir_layer){what.type, node};
    if (!id)
        ir_print(&m->xml,
                 "<?xml version=\"1.0\"?>\n<net name=\"linnet\" version=\"11\">\n<layers>\n");
    ir_print(&m->xml, "<layer id=\"%zu\" name=\"%s_%zu\" type=\"%s\" version=\"opset%u\">", id,
             what.type, id, what.type, what.opset);
    if (what.attributes)
        ir_print(&m->xml, "<data %s/>", what.attributes);
    for (size_t i = 0; i < count; i++) {
        ir_print(&m->xml, "%s", i ? "" : "<input>");
        print_port(m, i, &inputs[i].t, "");
        ir_print(&m->edges,
                 "<edge from-layer=\"%zu\" from-port=\"%zu\" to-layer=\"%zu\" to-port=\"%zu\"/>\n",
                 inputs[i].layer, inputs[i].port, id, i);
    }
    ir_print(&m->xml, "%s%s", count ? "</input>" : "", result ? "<output>" : "");
    const tensor *outputs[] = {result, what.second};
    for (size_t i = 0; i < COUNT_OF(outputs) && outputs[i]; i++)
        print_port(m, count + i, outputs[i], ir_format(m, " names=\"t%zu_%zu\"", id, i));
    ir_print(&m->xml, "%s</layer>\n", result ? "</output>" : "");
    return id;
}

size_t ir_layer_named(const ir_model *m, const char *name) {
    const char *mark = strchr(name, '_');
    char *end = NULL;
    size_t id = mark ? strtoull(mark + 1, &end, 10) : SIZE_MAX;
    return end && id < m->layer_count && !*end ? id : SIZE_MAX;
}

static const char *describe(ir_model *m, const tensor *t) {
    return ir_format(m, "element_type=\"%s\" shape=\"%s\"", ir_element_type(t->type),
                     ir_list(m, t->dims, t->rank));
}

static size_t place_weights(ir_model *m, const tensor *t) {
    ir_weights wanted = {t->data, tensor_bytes(t), round_up(m->weights_size, CACHE_LINE),
                         m->weights};
    const size_t key_size = offsetof(ir_weights, offset);
    ir_weights *w = map_get(&m->known_weights, &wanted, key_size);
    if (w)
        return w->offset;
    if (!(w = ir_allocate(m, 1, sizeof *w)))
        return 0;
    *(m->weights = w) = wanted;
    m->weights_size = w->offset + w->size;
    m->out_of_memory |= !map_put(&m->known_weights, w, key_size, w);
    return w->offset;
}

static wire with_layer(ir_model *m, wire w) {
    if (!w.t.known || has_failed(m))
        return w;
    const char *place = ir_format(m, "%s offset=\"%zu\" size=\"%zu\"", describe(m, &w.t),
                                  place_weights(m, &w.t), tensor_bytes(&w.t));
    return (wire){w.t,
                  print_layer(m, (ir_operation){"Const", 1, place}, IR_NO_NODE, &w.t, NULL, 0)};
}

wire ir_add(ir_model *m, ir_operation what, tensor result, const wire *inputs, size_t count) {
    if (what.opset > m->newest_opset)
        ir_object(m, "it needs OpenVINO's opset %u, and the driver's compiler ends at %u",
                  what.opset, m->newest_opset);
    result.known = false;
    result.data = NULL;
    wire *placed = ir_allocate(m, count, sizeof *placed);
    if (!placed)
        return (wire){result};
    for (size_t i = 0; i < count; i++)
        placed[i] = with_layer(m, inputs[i]);
    return (wire){result, print_layer(m, what, m->node, &result, placed, count), count};
}

static void add_port(ir_model *m, ir_ports *ports, size_t index, const tensor *t) {
    if (region_grow(&m->memory, &ports->at, ports->count, sizeof *ports->at))
        ports->at[ports->count++] = (ir_port){index, *t};
    else
        m->out_of_memory = true;
}

wire ir_input(ir_model *m, size_t index, tensor t) {
    add_port(m, &m->inputs, index, &t);
    ir_operation what = {"Parameter", 1, describe(m, &t)};
    return (wire){t, print_layer(m, what, IR_NO_NODE, &t, NULL, 0), 0, m->inputs.count};
}

void ir_output(ir_model *m, size_t index, wire w) {
    add_port(m, &m->outputs, index, &w.t);
    w = with_layer(m, w);
    print_layer(m, (ir_operation){"Result", 1}, IR_NO_NODE, NULL, &w, 1);
}

linnet_status *ir_finish(ir_model *m) {
    NEED(!m->out_of_memory && !m->edges.failed);
    if (m->objection.length)
        return UNSUPPORTED("%s", m->objection.text);
    ir_print(&m->xml,
             "</layers>\n<edges>\n%s</edges>\n<rt_info><is_new_api value=\"YES\"/>"
             "<use_indices_for_io_metadata value=\"YES\"/></rt_info>\n</net>\n",
             m->edges.size ? m->edges.text : "");
    NEED(!m->xml.failed);
    return NULL;
}

void ir_free(ir_model *m) {
    free(m->xml.text);
    free(m->edges.text);
    map_free(&m->known_weights);
    region_free(&m->memory);
}

void ir_copy_weights(const ir_model *m, char *to) {
    for (const ir_weights *w = m->weights; w; w = w->next)
        memcpy(to + w->offset, w->data, w->size);
}

digest ir_digest(digest so_far, const ir_model *m, size_t largest) {
    so_far = digest_add(so_far, m->xml.size ? m->xml.text : "", m->xml.size);
    for (const ir_weights *w = m->weights; w; w = w->next)
        if (w->size <= largest)
            so_far = digest_add(so_far, w->data, w->size);
    return so_far;
}
