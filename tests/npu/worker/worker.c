/* Checks IR and computes it with OpenVINO's CPU plugin, for the driver on standard input. */
#include "../protocol.h"
#include "rounding.h"

#include <openvino/c/openvino.h>

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Tests load the same small models hundreds of times. */
enum { MOST_MODELS = 1024, KEPT_MODELS = 16, KEPT_BYTES = 1 << 20 };

typedef struct {
    message source; /* OpenVINO may keep pointers into the weights */
    network n;
    ov_tensor_t *weights;
    ov_model_t *read;
    ov_compiled_model_t *compiled;
    ov_infer_request_t *request;
    argument *arguments;
    size_t argument_count, users;
} model;

static ov_core_t *core;
static model *models[MOST_MODELS];

static bool succeeds(network *n, ov_status_e status) {
    return status == OK || complain(n, "OpenVINO says: %s", ov_get_last_err_msg());
}

static void free_model(model *m) {
    ov_infer_request_free(m->request);
    ov_compiled_model_free(m->compiled);
    ov_model_free(m->read);
    ov_tensor_free(m->weights);
    free_network(&m->n);
    free(m->arguments);
    free(m->source.bytes);
    free(m);
}

/* The same XML with a Result on every output of every layer, after its own Results. */
static char *with_probes(const network *n, const char *xml, size_t size, size_t *new_size) {
    const char *ends[] = {memmem(xml, size, "</layers>", 9), memmem(xml, size, "</edges>", 8)};
    char *text = NULL;
    FILE *out = open_memstream(&text, new_size);
    if (!out || !ends[0] || ends[1] < ends[0])
        abort();
    for (int part = 0; part < 2; part++) {
        const char *from = part ? ends[0] : xml;
        fwrite(from, 1, (size_t)(ends[part] - from), out);
        for (size_t id = 0, probe = n->count; id < n->count; id++) {
            for (size_t at = 0; at < n->layers[id].port_count; at++) {
                if (!n->layers[id].ports[at].is_output)
                    continue;
                if (part)
                    fprintf(out,
                            "<edge from-layer='%zu' from-port='%zu' to-layer='%zu' to-port='0'/>",
                            id, at, probe);
                else
                    fprintf(out,
                            "<layer id='%zu' name='probe%zu' type='Result' version='opset1'>"
                            "<input><port id='0'/></input></layer>",
                            probe, probe);
                probe++;
            }
        }
    }
    fwrite(ends[1], 1, size - (size_t)(ends[1] - xml), out);
    fclose(out);
    return text;
}

static bool is_as_inferred(const port *p, const ov_model_t *probed, size_t index) {
    static const char *const precisions[] = {
        [F32] = "FP32", [F16] = "FP16", [I64] = "I64",        [I32] = "I32",
        [I16] = "I16",  [U16] = "U16",  [I8] = "I8",          [U8] = "U8",
        [I4] = "I4",    [U4] = "U4",    [OV_BOOLEAN] = "BOOL"};
    ov_output_const_port_t *theirs = NULL;
    ov_element_type_e type = DYNAMIC;
    ov_shape_t shape = {0};
    bool same = ov_model_const_output_by_index(probed, index, &theirs) == OK &&
                ov_port_get_element_type(theirs, &type) == OK &&
                (size_t)type < sizeof precisions / sizeof *precisions && precisions[type] &&
                strcmp(precisions[type], p->precision) == 0 &&
                ov_const_port_get_shape(theirs, &shape) == OK && shape.rank == p->rank &&
                (!p->rank || memcmp(shape.dims, p->dims, (size_t)p->rank * sizeof *p->dims) == 0);
    ov_shape_free(&shape);
    ov_output_const_port_free(theirs);
    return same;
}

/* OpenVINO ignores the types and sizes that ports declare, and infers its own. */
static bool check_ports(model *m, const char *xml, size_t size) {
    network *n = &m->n;
    ov_model_t *probed = NULL;
    char *text = with_probes(n, xml, size, &size);
    succeeds(n, ov_core_read_model_from_memory_buffer(core, text, size, m->weights, &probed));
    size_t index = 0;
    for (size_t id = 0; id < n->count; id++)
        index += strcmp(n->layers[id].type, "Result") == 0;
    for (const layer *l = n->layers; probed && l < n->layers + n->count; l++)
        for (const port *p = l->ports; p < l->ports + l->port_count; p++)
            if (p->is_output && !is_as_inferred(p, probed, index++))
                complain(n, "%s declares a type or shape that OpenVINO does not infer", l->name);
    ov_model_free(probed);
    free(text);
    return !*n->problem;
}

static void list_arguments(model *m) {
    m->arguments = zeros(m->n.count * sizeof(argument));
    for (uint32_t is_output = 0; is_output < 2; is_output++) {
        for (const layer *l = m->n.layers; l < m->n.layers + m->n.count; l++) {
            if (strcmp(l->type, is_output ? "Result" : "Parameter") != 0)
                continue;
            argument *a = &m->arguments[m->argument_count++];
            *a = (argument){"", is_output, (uint32_t)l->ports->rank, .size = port_size(l->ports)};
            memcpy(a->precision, l->ports->precision, sizeof a->precision);
            for (uint32_t axis = 0; axis < a->rank; axis++)
                a->dims[axis] = (uint32_t)l->ports->dims[axis];
        }
    }
}

/* The driver has checked that the two sections fill the message. */
static bool read_model(model *m) {
    uint64_t xml_size;
    memcpy(&xml_size, m->source.bytes, sizeof xml_size);
    char *xml = m->source.bytes + sizeof xml_size, *weights = xml + xml_size + sizeof xml_size;
    int64_t weights_size = m->source.bytes + m->source.size - weights;
    ov_tensor_t **copy = &m->weights;
    void *aligned = NULL;
    int64_t extra_at = (weights_size + 63) / 64 * 64,
            total = extra_at + (int64_t)sizeof rounding_constants;
    if (!read_network(&m->n, xml, xml_size, (size_t)weights_size,
                      m->source.number & ~(uint32_t)ROUNDS_TO_FLOAT16) ||
        !succeeds(&m->n, ov_tensor_create(U8, (ov_shape_t){1, (int64_t[]){total}}, copy)) ||
        !succeeds(&m->n, ov_tensor_data(*copy, &aligned)))
        return false;
    memcpy(aligned, weights, (size_t)weights_size);
    memcpy((char *)aligned + extra_at, rounding_constants, sizeof rounding_constants);
    list_arguments(m);
    size_t size = xml_size;
    char *rounding = m->source.number & ROUNDS_TO_FLOAT16
                         ? with_rounding(&m->n, xml, (size_t)extra_at, &size)
                         : NULL;
    succeeds(&m->n, ov_core_read_model_from_memory_buffer(core, rounding ? rounding : xml, size,
                                                          *copy, &m->read));
    free(rounding);
    return !*m->n.problem && check_ports(m, xml, xml_size);
}

/* In full precision, and with no integer kernels, whose sums saturate on some processors. */
static bool compile_model(model *m) {
    return m->request ||
           (succeeds(&m->n,
                     ov_core_compile_model(
                         core, m->read, "CPU", 10, &m->compiled, "INFERENCE_PRECISION_HINT", "f32",
                         "LP_TRANSFORMS_MODE", "NO", "DYNAMIC_QUANTIZATION_GROUP_SIZE", "0",
                         "SNIPPETS_MODE", "DISABLE", "INFERENCE_NUM_THREADS", "1")) &&
            succeeds(&m->n, ov_compiled_model_create_infer_request(m->compiled, &m->request)));
}

static message text_message(message_kind kind, const char *text) {
    return (message){kind, 0, strlen(text), strdup(text)};
}

/* Takes over the request's bytes. */
static uint32_t find_or_read(message request) {
    uint32_t place = MOST_MODELS, idle = 0;
    for (uint32_t i = MOST_MODELS; i--;) {
        const message *known = models[i] ? &models[i]->source : NULL;
        if (known && known->size == request.size && known->number == request.number &&
            memcmp(known->bytes, request.bytes, known->size) == 0) {
            free(request.bytes);
            return i;
        }
    }
    for (uint32_t i = 0; i < MOST_MODELS; i++) {
        if (models[i] && !models[i]->users &&
            (++idle > KEPT_MODELS || models[i]->source.size > KEPT_BYTES)) {
            free_model(models[i]);
            models[i] = NULL;
        }
        place = place == MOST_MODELS && !models[i] ? i : place;
    }
    if (place == MOST_MODELS)
        abort();
    models[place] = zeros(sizeof(model));
    models[place]->source = request;
    read_model(models[place]);
    return place;
}

static message list_layers(const network *n) {
    message reply = {DONE, .bytes = zeros(n->count * 2 * NAME_SIZE)};
    for (const layer *l = n->layers; l < n->layers + n->count; l++)
        reply.size += (size_t)sprintf(reply.bytes + reply.size, "%s %s\n", l->type, l->name);
    return reply;
}

static message take_model(message request) {
    uint32_t number = find_or_read(request);
    model *m = models[number];
    if (*m->n.problem || (request.kind == LOAD && !compile_model(m)))
        return text_message(REFUSED, m->n.problem);
    if (request.kind == CHECK)
        return list_layers(&m->n);
    m->users++;
    size_t size = m->argument_count * sizeof(argument);
    return (message){DONE, number, size, memcpy(zeros(size), m->arguments, size)};
}

/* Copies the inputs from `bytes`, or the outputs to them. */
static bool exchange(model *m, bool outputs, char *bytes) {
    size_t index = 0;
    for (const argument *a = m->arguments; a < m->arguments + m->argument_count; a++) {
        if (a->is_output != outputs)
            continue;
        ov_tensor_t *t = NULL;
        void *data = NULL;
        if (!succeeds(&m->n,
                      outputs
                          ? ov_infer_request_get_output_tensor_by_index(m->request, index++, &t)
                          : ov_infer_request_get_input_tensor_by_index(m->request, index++, &t)) ||
            !succeeds(&m->n, ov_tensor_data(t, &data)))
            return false;
        memcpy(outputs ? bytes : data, outputs ? data : bytes, a->size);
        bytes += a->size;
        ov_tensor_free(t);
    }
    return true;
}

static message run_model(model *m, char *inputs) {
    message reply = {DONE};
    for (size_t i = 0; i < m->argument_count; i++)
        reply.size += m->arguments[i].is_output ? m->arguments[i].size : 0;
    reply.bytes = zeros(reply.size);
    if (exchange(m, false, inputs) && succeeds(&m->n, ov_infer_request_infer(m->request)) &&
        exchange(m, true, reply.bytes))
        return reply;
    free(reply.bytes);
    return text_message(REFUSED, m->n.problem);
}

int main(void) {
    if (ov_core_create(&core) != OK)
        return 1;
    for (message request, reply; receive_message(STDIN_FILENO, &request); free(reply.bytes)) {
        if (request.kind == CHECK || request.kind == LOAD) {
            reply = take_model(request);
        } else {
            model *m = models[request.number];
            m->users -= request.kind == UNLOAD;
            reply = request.kind == RUN ? run_model(m, request.bytes) : text_message(DONE, "");
            free(request.bytes);
        }
        send_message(STDIN_FILENO, reply);
    }
    _exit(0);
}
