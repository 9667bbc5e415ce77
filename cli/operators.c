/* linnet inspect --operators: the list that the CMake option LINNET_OPERATORS takes. */
#include "cli.h"

#include <linnet/outline.h>
#include <stdlib.h>
#include <string.h>

/* Convolution's kernels are much of a small build, so its line says which of them are wanted. A
 * kernel is named if any processor could choose it. */
enum { WINOGRAD = 1, DEPTHWISE = 2, GROUPED = 4, FEW_FILTERS = 8, EVERY_KERNEL = 15 };
static const char *const KERNEL_NAMES[] = {"winograd", "depthwise", "grouped", "few_filters"};
enum { WIDEST_VECTOR = 16 };

/* The largest number in an attribute whose numbers are 1 by default. */
static long largest_of(const linnet_outline_node *n, const char *attribute) {
    long largest = 1;
    for (const linnet_property *a = n->attributes; a < n->attributes + n->attribute_count; a++) {
        if (strcmp(a->key, attribute) != 0)
            continue;
        for (const char *at = a->value; *at; at += strcspn(at, ","), at += *at == ',')
            largest = (long)max_int(largest, strtol(at, NULL, 10));
    }
    return largest;
}

static bool lies_along_one_axis(const linnet_port *weights) {
    size_t long_axes = 0;
    for (int axis = 2; axis < (int)weights->rank; axis++)
        long_axes += weights->dims[axis] == 1 ? 0 : weights->dims[axis] == 2 ? 2 : 1;
    return long_axes == 1;
}

/* The planar kernel also takes one whole vector of filters, if they are larger than 1x1. */
static bool has_few_filters(const linnet_port *weights) {
    bool is_pointwise = true;
    for (int axis = 2; axis < (int)weights->rank; axis++)
        is_pointwise &= weights->dims[axis] == 1;
    return weights->dims[0] < WIDEST_VECTOR + !is_pointwise;
}

static unsigned kernels_of_conv(const linnet_outline *graph, const linnet_outline_node *n) {
    const linnet_port *w =
        n->input_count > 1 && n->inputs[1] != LINNET_NONE ? graph->values[n->inputs[1]] : NULL;
    if (!w || w->rank < 3 || w->dims[0] < 0 || w->dims[1] < 0)
        return EVERY_KERNEL;
    long groups = largest_of(n, "group");
    if (groups > 1 && w->dims[1] == 1)
        return w->dims[0] == groups ? DEPTHWISE : DEPTHWISE | GROUPED;
    bool is_3x3 = w->rank == 4 && w->dims[2] == 3 && w->dims[3] == 3;
    bool tiles =
        (is_3x3 && largest_of(n, "dilations") == 1) || (groups <= 1 && lies_along_one_axis(w));
    unsigned winograd = tiles && largest_of(n, "strides") == 1 ? WINOGRAD : 0U;
    if (groups > 1)
        return winograd | DEPTHWISE | GROUPED;
    return winograd | (has_few_filters(w) ? FEW_FILTERS : 0U);
}

static size_t count_of(const workload *w, const char *op_type) {
    for (size_t i = 0; i < w->info->operator_count; i++)
        if (strcmp(w->info->operators[i].name, op_type) == 0)
            return w->info->operators[i].count;
    return 0;
}

static unsigned conv_kernels(const workload *w) {
    const linnet_outline *graph = linnet_model_outline(w->model);
    size_t unseen = count_of(w, "Conv");
    unsigned kernels = 0;
    for (size_t i = 0; unseen && i < graph->node_count; i++) {
        if (strcmp(graph->nodes[i]->kernel, "Conv") != 0)
            continue;
        kernels |= kernels_of_conv(graph, graph->nodes[i]);
        unseen--;
    }
    /* An outline does not open subgraphs. */
    return unseen ? EVERY_KERNEL : kernels;
}

static strbuf conv_line(const workload *models, size_t count) {
    unsigned kernels = 0;
    for (size_t m = 0; m < count; m++)
        kernels |= conv_kernels(&models[m]);
    strbuf line = {0};
    strbuf_printf(&line, "Conv");
    if (kernels == EVERY_KERNEL)
        return line;
    strbuf_printf(&line, " (gemm");
    for (size_t i = 0; i < COUNT_OF(KERNEL_NAMES); i++)
        if (kernels >> i & 1)
            strbuf_printf(&line, ", %s", KERNEL_NAMES[i]);
    strbuf_printf(&line, ")");
    return line;
}

/* A scalar that is a condition or a count takes no time. */
static bool has_type(const linnet_outline *graph, linnet_type type) {
    for (size_t i = 0; i < graph->value_count; i++)
        if (graph->values[i]->type == type &&
            (graph->values[i]->rank != 0 || (type != LINNET_BOOL && type != LINNET_INT32)))
            return true;
    return false;
}

enum { MOST_IMPLIED = 4 };

/* Int64 may be only sizes, which take no time. */
static bool has_other_types(const workload *w, const linnet_outline *graph) {
    static const linnet_type others[] = {LINNET_FLOAT16, LINNET_BFLOAT16, LINNET_FLOAT64,
                                         LINNET_BOOL, LINNET_INT32};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (has_type(graph, others[i]))
            return true;
    for (size_t i = 0; i < w->info->input_count; i++)
        if (w->info->inputs[i]->type != LINNET_FLOAT32 && w->info->inputs[i]->rank != 0)
            return true;
    return false;
}

/* Cast brings the kernels for types other than float32, and a Gemm in float64 becomes a MatMul. A
 * build that lists neither is much smaller, and slower for those types. */
static const char **add_implied(const workload *w, const char **end) {
    const linnet_outline *graph = linnet_model_outline(w->model);
    if (has_other_types(w, graph))
        *end++ = "Cast";
    if (has_type(graph, LINNET_FLOAT64) && count_of(w, "Gemm"))
        *end++ = "MatMul";
    if (graph->is_ort_format)
        *end++ = "ort_format";
    if (graph->had_ort_layouts)
        *end++ = "ort_layouts";
    return end;
}

static int by_name(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void print_lines(const arguments *args, const char *const *lines, size_t count) {
    if (!args->json) {
        for (size_t i = 0; i < count; i++)
            print_line("%s", lines[i]);
        return;
    }
    json j = json_report();
    json_texts(&j, "operators", lines, count);
    json_close(&j, '}');
}

static void print_union(const arguments *args, const workload *models) {
    strbuf conv = conv_line(models, args->path_count);
    size_t count = 0, kept = 0;
    for (size_t m = 0; m < args->path_count; m++)
        count += models[m].info->operator_count + MOST_IMPLIED;
    const char **lines = allocate(count, sizeof(char *)), **end = lines;
    for (size_t m = 0; m < args->path_count; m++) {
        for (size_t i = 0; i < models[m].info->operator_count; i++) {
            const char *name = models[m].info->operators[i].name;
            *end++ = strcmp(name, "Conv") == 0 ? conv.text : name;
        }
        end = add_implied(&models[m], end);
    }
    count = (size_t)(end - lines);
    qsort(lines, count, sizeof(char *), by_name);
    for (size_t i = 0; i < count; i++)
        if (!kept || strcmp(lines[kept - 1], lines[i]) != 0)
            lines[kept++] = lines[i];
    print_lines(args, lines, kept);
    free(lines);
}

bool list_operators(const arguments *args) {
    workload *models = allocate(args->path_count, sizeof *models);
    size_t opened = 0;
    bool done = true;
    for (; done && opened < args->path_count; opened++) {
        linnet_load_options load = {sizeof load, args->paths[opened], .outline = true};
        progress_begin("Loading the model");
        done = load_workload_with(args, &load, &models[opened]);
    }
    if (done)
        print_union(args, models);
    for (size_t m = 0; m < opened; m++)
        close_workload(&models[m]);
    free(models);
    return done;
}
