#include "models.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t size;
    unsigned char bytes[1 << 16];
} message;

static void put_varint(message *m, size_t number) {
    for (; number >= 0x80; number >>= 7)
        m->bytes[m->size++] = (unsigned char)(number | 0x80);
    m->bytes[m->size++] = (unsigned char)number;
}

static void put_number(message *m, size_t field, size_t number) {
    put_varint(m, field << 3);
    put_varint(m, number);
}

/* Starts a field of bytes, with room for a length of three bytes. */
static size_t begin(message *m, size_t field) {
    put_varint(m, field << 3 | 2);
    return m->size += 3;
}

static void end(message *m, size_t start) {
    size_t length = m->size - start;
    for (size_t i = 0; i < 3; i++)
        m->bytes[start - 3 + i] = (unsigned char)((length >> 7 * i & 0x7f) | (i < 2 ? 0x80 : 0));
}

static void put_bytes(message *m, size_t field, const void *bytes, size_t size) {
    size_t start = begin(m, field);
    memcpy(m->bytes + start, bytes, size);
    m->size += size;
    end(m, start);
}

/* Values have one-letter names. */
static void put_node(message *m, const char *op_type, const char *inputs, const char *output) {
    size_t start = begin(m, 1);
    for (; *inputs; inputs++)
        put_bytes(m, 1, inputs, 1);
    put_bytes(m, 2, output, 1);
    put_bytes(m, 4, op_type, strlen(op_type));
    end(m, start);
}

static void put_weights(message *m, const char *name, size_t rank) {
    size_t start = begin(m, 5);
    for (size_t axis = 0; axis < rank; axis++)
        put_number(m, 1, WIDTH);
    put_number(m, 2, LINNET_FLOAT32);
    put_bytes(m, 8, name, 1);
    size_t raw = begin(m, 9);
    for (size_t i = 0; i < (rank == 1 ? WIDTH : WIDTH * WIDTH); i++, m->size += sizeof(float))
        memcpy(m->bytes + m->size, &(float){0.1f * sinf((float)(i * i % 1009))}, sizeof(float));
    end(m, raw);
    end(m, start);
}

static void put_port(message *m, size_t field, const char *name) {
    size_t port = begin(m, field);
    put_bytes(m, 1, name, 1);
    size_t type = begin(m, 2), tensor_type = begin(m, 1);
    put_number(m, 1, LINNET_FLOAT32);
    size_t shape = begin(m, 2), axis = begin(m, 1);
    put_bytes(m, 2, "rows", 4);
    end(m, axis);
    axis = begin(m, 1);
    put_number(m, 1, WIDTH);
    for (const size_t *open = (size_t[]){axis, shape, tensor_type, type, port, 0}; *open; open++)
        end(m, *open);
}

linnet_model *layered_model(bool with_softmax) {
    message *m = calloc(1, sizeof *m);
    if (!m)
        abort();
    put_number(m, 1, 8);
    size_t body = begin(m, 7);
    put_node(m, "MatMul", "xW", "p");
    put_node(m, "Add", "pb", "q");
    put_node(m, "Relu", "q", "r");
    put_node(m, with_softmax ? "Softmax" : "Identity", "r", "s");
    put_node(m, "MatMul", "sW", "t");
    put_node(m, "Relu", "t", "y");
    put_weights(m, "W", 2);
    put_weights(m, "b", 1);
    put_port(m, 11, "x");
    put_port(m, 12, "y");
    end(m, body);
    size_t opset = begin(m, 8);
    put_number(m, 2, 17);
    end(m, opset);
    linnet_model *model;
    assert_ok(linnet_model_load_memory(m->bytes, m->size, LINNET_COPY_BYTES, NULL, &model));
    free(m);
    return model;
}

linnet_session *layered_session(bool with_softmax, linnet_options options) {
    linnet_model *model = layered_model(with_softmax);
    linnet_session *session;
    options.size = sizeof options;
    assert_ok(linnet_session_create(model, &options, &session));
    linnet_model_release(model);
    return session;
}

linnet_tensor *layered_input(int64_t rows) {
    linnet_tensor *t;
    assert_ok(linnet_tensor_create(LINNET_FLOAT32, (int64_t[]){rows, WIDTH}, 2, &t));
    float *x = linnet_tensor_data(t);
    for (size_t i = 0; i < linnet_tensor_count(t); i++)
        x[i] = 3 * cosf((float)(i * i % 997));
    return t;
}

void assert_layered_output(bool with_softmax, const linnet_tensor *got) {
    linnet_session *session = layered_session(with_softmax, (linnet_options){.threads = 1});
    linnet_tensor *input = layered_input(got->view.dims[0]), *expected = NULL;
    assert_ok(linnet_session_run(session, &input, 1, &expected, 1));
    assert_true(tensor_same_shape(&got->view, &input->view));
    double distance = 0, size = 0;
    for (size_t i = 0; i < linnet_tensor_count(got); i++) {
        distance = hypot(distance, real_at(&got->view, i) - real_at(&expected->view, i));
        size = hypot(size, real_at(&expected->view, i));
    }
    /* Any provider must pass, and some compute in 16 bits. */
    assert_near(distance, 0, 1e-2 * size);
    linnet_tensor_release(expected);
    linnet_tensor_release(input);
    linnet_session_release(session);
}
