/* OpenVINO's CPU plugin drops a conversion to float16 and back, so the rounding is arithmetic. */
#include "rounding.h"

#include "../protocol.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { SPLITTER, SUBNORMAL_SCALE, SUBNORMAL_STEP, LEAST_NORMAL, OVERFLOWING, INFINITE };
const float rounding_constants[8] = {0x1p13f + 1, 0x1p24f, 0x1p-24f, 0x1p-14f, 65520, INFINITY};

typedef struct {
    size_t layer, port;
} source;

typedef struct {
    FILE *layers, *edges;
    size_t count, offset;
} writer;

static void add_edge(const writer *w, source from, size_t to, size_t slot) {
    fprintf(w->edges, "<edge from-layer='%zu' from-port='%zu' to-layer='%zu' to-port='%zu'/>",
            from.layer, from.port, to, slot);
}

static source add_layer(writer *w, const char *type, const char *data, const source *inputs,
                        size_t count) {
    size_t id = w->count++;
    fprintf(w->layers,
            "<layer id='%zu' name='rounding%zu' type='%s' version='opset%d'><data %s/><input>", id,
            id, type, strcmp(type, "Round") ? 1 : 5, data);
    for (size_t i = 0; i < count; i++) {
        fprintf(w->layers, "<port id='%zu'/>", i);
        add_edge(w, inputs[i], id, i);
    }
    fprintf(w->layers, "</input><output><port id='%zu' precision='UNSPECIFIED'/></output></layer>",
            count);
    return (source){id, count};
}

#define LAYER(type, ...)                                                                           \
    add_layer(w, type, "", (source[]){__VA_ARGS__},                                                \
              sizeof((source[]){__VA_ARGS__}) / sizeof(source))

static source constant(writer *w, size_t which) {
    char data[100];
    snprintf(data, sizeof data, "element_type='f32' shape='' offset='%zu' size='4'",
             w->offset + which * sizeof(float));
    return add_layer(w, "Const", data, NULL, 0);
}

/* A normal number keeps 11 bits by Veltkamp's splitting. */
static source rounded(writer *w, source x) {
    source size = LAYER("Abs", x), wide = LAYER("Multiply", x, constant(w, SPLITTER));
    source normal = LAYER("Subtract", wide, LAYER("Subtract", wide, x));
    source steps = LAYER("Multiply", x, constant(w, SUBNORMAL_SCALE));
    source subnormal = LAYER("Multiply", add_layer(w, "Round", "mode='half_to_even'", &steps, 1),
                             constant(w, SUBNORMAL_STEP));
    source finite =
        LAYER("Select", LAYER("Less", size, constant(w, LEAST_NORMAL)), subnormal, normal);
    return LAYER("Select", LAYER("Less", size, constant(w, OVERFLOWING)), finite,
                 LAYER("Multiply", x, constant(w, INFINITE)));
}

static const char *next_edge(const char *at, size_t numbers[4]) {
    at = strstr(at, "<edge ");
    for (int i = 0; at && i < 4; i++) {
        char *end;
        numbers[i] = strtoull(strchr(at, '"') + 1, &end, 10);
        at = end + 1;
    }
    return at;
}

static void copy_edges(writer *w, const network *n, const char *edges) {
    bool *varies = zeros(n->count);
    source *made = zeros(2 * n->count * sizeof *made);
    size_t e[4];
    for (size_t id = 0; id < n->count; id++)
        varies[id] = strcmp(n->layers[id].type, "Parameter") == 0;
    for (const char *at = edges; (at = next_edge(at, e));)
        varies[e[2]] |= varies[e[0]];
    for (const char *at = edges; (at = next_edge(at, e));) {
        source from = {e[0], e[1]}, *known = &made[2 * e[0] + e[1] % 2];
        bool rounds = varies[e[2]] && strcmp(n->layers[e[0]].ports[e[1]].precision, "FP32") == 0;
        if (rounds && !known->layer)
            *known = rounded(w, from);
        add_edge(w, rounds ? *known : from, e[2], e[3]);
    }
    free(made);
    free(varies);
}

char *with_rounding(const network *n, const char *xml, size_t offset, size_t *size) {
    char *own = strndup(xml, *size), *text = NULL, *edges = NULL;
    size_t edges_size;
    writer w = {open_memstream(&text, size), open_memstream(&edges, &edges_size), n->count, offset};
    const char *middle = own ? strstr(own, "</layers>") : NULL;
    if (!middle || !w.layers || !w.edges)
        abort();
    fwrite(own, 1, (size_t)(middle - own), w.layers);
    copy_edges(&w, n, middle);
    fclose(w.edges);
    fprintf(w.layers, "</layers><edges>%s%s", edges, strstr(middle, "</edges>"));
    fclose(w.layers);
    free(edges);
    free(own);
    return text;
}
