#include "writer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* After the IR version, and the graph's tag and length. */
enum { GRAPH_START = 6 };

static void put_varint(message *m, size_t number) {
    for (; number >= 0x80; number >>= 7)
        m->bytes[m->size++] = (unsigned char)(number | 0x80);
    m->bytes[m->size++] = (unsigned char)number;
}

void write_number(message *m, size_t field, size_t number) {
    put_varint(m, field << 3);
    put_varint(m, number);
}

/* It leaves room for a length of three bytes. */
size_t begin_field(message *m, size_t field) {
    put_varint(m, field << 3 | 2);
    return m->size += 3;
}

void end_field(message *m, size_t start) {
    size_t length = m->size - start;
    for (size_t i = 0; i < 3; i++)
        m->bytes[start - 3 + i] = (unsigned char)((length >> 7 * i & 0x7f) | (i < 2 ? 0x80 : 0));
}

static void put_bytes(message *m, size_t field, const void *bytes, size_t size) {
    size_t start = begin_field(m, field);
    memcpy(m->bytes + start, bytes, size);
    m->size += size;
    end_field(m, start);
}

void write_text(message *m, size_t field, const char *text) {
    put_bytes(m, field, text, strlen(text));
}

size_t begin_node(message *m, const char *op_type, const char *inputs, const char *outputs) {
    size_t start = begin_field(m, 1);
    for (; *inputs; inputs++)
        put_bytes(m, 1, inputs, *inputs != ' ');
    for (; *outputs; outputs++)
        put_bytes(m, 2, outputs, 1);
    const char *dot = strchr(op_type, '.');
    write_text(m, 4, dot ? dot + 1 : op_type);
    write_text(m, 7, dot ? "test" : "");
    return start;
}

void write_node(message *m, const char *op_type, const char *inputs, const char *outputs) {
    end_field(m, begin_node(m, op_type, inputs, outputs));
}

void write_weights(message *m, const char *name, size_t rank) {
    size_t start = begin_field(m, 5);
    for (size_t axis = 0; axis < rank; axis++)
        write_number(m, 1, WIDTH);
    write_number(m, 2, LINNET_FLOAT32);
    put_bytes(m, 8, name, 1);
    size_t raw = begin_field(m, 9);
    for (size_t i = 0; i < (rank == 1 ? WIDTH : WIDTH * WIDTH); i++, m->size += sizeof(float))
        memcpy(m->bytes + m->size, &(float){0.1f * sinf((float)(i * i % 1009))}, sizeof(float));
    end_field(m, raw);
    end_field(m, start);
}

void write_port(message *m, size_t field, const char *name) {
    size_t port = begin_field(m, field);
    put_bytes(m, 1, name, 1);
    size_t type = begin_field(m, 2), tensor_type = begin_field(m, 1);
    write_number(m, 1, LINNET_FLOAT32);
    size_t shape = begin_field(m, 2), axis = begin_field(m, 1);
    put_bytes(m, 2, "rows", 4);
    end_field(m, axis);
    axis = begin_field(m, 1);
    write_number(m, 1, WIDTH);
    for (const size_t *open = (size_t[]){axis, shape, tensor_type, type, port, 0}; *open; open++)
        end_field(m, *open);
}

message *begin_model(void) {
    message *m = calloc(1, sizeof *m);
    if (!m)
        abort();
    write_number(m, 1, 8);
    begin_field(m, 7);
    return m;
}

static void put_opset(message *m, const char *domain, size_t version) {
    size_t start = begin_field(m, 8);
    write_text(m, 1, domain);
    write_number(m, 2, version);
    end_field(m, start);
}

linnet_status *load_written(message *m, const linnet_load_options *given, linnet_model **model) {
    end_field(m, GRAPH_START);
    put_opset(m, "", 17);
    put_opset(m, "test", 2);
    linnet_load_options options = given ? *given : (linnet_load_options)LINNET_LOAD_OPTIONS_INIT;
    options.bytes = m->bytes;
    options.byte_count = m->size;
    linnet_status *status = linnet_model_load_with(&options, model);
    free(m);
    return status;
}
