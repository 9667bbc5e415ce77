/* Protobuf's wire format, written into memory. */
#ifndef LINNET_BASE_PROTOBUF_WRITE_H
#define LINNET_BASE_PROTOBUF_WRITE_H

#include "base/protobuf.h"

/* Start from {0}, and free `bytes`. Once it has run out of memory, writing does nothing. */
typedef struct {
    uint8_t *bytes;
    size_t size, capacity;
    bool out_of_memory;
} wire_writer;

void put_number(wire_writer *w, uint32_t number, int64_t x);
void put_float(wire_writer *w, uint32_t number, float x);
void put_bytes(wire_writer *w, uint32_t number, const void *bytes, size_t size);
void put_text(wire_writer *w, uint32_t number, const char *text);

/* What is written between these two is one message. */
size_t open_message(wire_writer *w, uint32_t number);
void close_message(wire_writer *w, size_t opened);

#endif
