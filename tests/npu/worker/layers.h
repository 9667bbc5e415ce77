/* A strict reader of IR. OpenVINO's own lets repeated names, missing attributes and wrong sizes
 * pass, and the compiler in a driver need not. */
#ifndef LINNET_TESTS_NPU_LAYERS_H
#define LINNET_TESTS_NPU_LAYERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_AXES = 12, NAME_SIZE = 64, PROBLEM_SIZE = 2000 };

typedef struct {
    char precision[8];
    int rank;
    int64_t dims[MOST_AXES];
    bool is_output;
    int edges;
} port;

typedef struct {
    char name[NAME_SIZE], type[NAME_SIZE];
    port *ports; /* by id: inputs, then outputs */
    size_t port_count;
} layer;

typedef struct {
    layer *layers; /* by id */
    size_t count;
    char problem[PROBLEM_SIZE]; /* the first */
} network;

bool read_network(network *n, const char *xml, size_t size, size_t weights_size, unsigned opset);
void free_network(network *n);
/* Always false. */
bool complain(network *n, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* 0 for an unknown precision. */
size_t port_size(const port *p);

#endif
