/* Enough of protobuf and ONNX to write small models in place. Values have one-letter names. */
#ifndef LINNET_TESTS_WRITER_H
#define LINNET_TESTS_WRITER_H

#include "support.h"

enum { WIDTH = 96 };

typedef struct {
    size_t size;
    unsigned char bytes[1 << 16];
} message;

void write_number(message *m, size_t field, size_t number);
void write_text(message *m, size_t field, const char *text);
/* A field that holds a message lies between these two. */
size_t begin_field(message *m, size_t field);
void end_field(message *m, size_t start);

/* What follows goes into the graph, until load_written, which frees the message. */
message *begin_model(void);
/* The node stays open for attributes, until end_field. A name may have "test." in front. */
size_t begin_node(message *m, const char *op_type, const char *inputs, const char *outputs);
void write_node(message *m, const char *op_type, const char *inputs, const char *outputs);
/* Float32, with every axis WIDTH long. */
void write_weights(message *m, const char *name, size_t rank);
/* Float32 [rows, WIDTH]. */
enum { INPUT_PORT = 11, OUTPUT_PORT = 12 };
void write_port(message *m, size_t field, const char *name);
/* The options, which may be null, get the bytes. */
linnet_status *load_written(message *m, const linnet_load_options *options, linnet_model **model);

#endif
