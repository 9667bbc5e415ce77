/* linnet devices */
#include "cli.h"

#include <linnet/provider.h>

static const char *kind_name(linnet_device_kind kind) {
    if (kind == LINNET_CPU)
        return "CPU";
    return kind == LINNET_GPU ? "GPU" : "NPU";
}

static void print_device_json(json *j, const linnet_device *d) {
    json_open(j, NULL, '{');
    json_text(j, "name", d->name);
    json_text(j, "provider", d->provider);
    json_text(j, "kind", kind_name(d->kind));
    json_text(j, "vendor", d->vendor);
    json_text(j, "model", d->model);
    json_size(j, "memory_bytes", d->memory_bytes);
    json_bool(j, "discrete", d->is_discrete);
    json_bool(j, "virtual", d->is_virtual);
    json_bool(j, "device_memory", d->has_device_memory);
    json_bool(j, "pinned_memory", d->has_pinned_memory);
    json_properties(j, "metadata", d->properties, d->property_count);
    json_close(j, '}');
}

static void print_json(const linnet_device_list *list) {
    json j = json_report();
    json_open(&j, "devices", '[');
    for (size_t i = 0; i < list->count; i++)
        print_device_json(&j, list->devices[i]);
    json_close(&j, ']');
    json_open(&j, "absent", '[');
    for (size_t i = 0; i < list->absent_count; i++) {
        json_open(&j, NULL, '{');
        json_text(&j, "provider", list->absent[i].key);
        json_text(&j, "reason", list->absent[i].value);
        json_close(&j, '}');
    }
    json_close(&j, ']');
    json_close(&j, '}');
}

static void print_table(const linnet_device_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        const linnet_device *d = list->devices[i];
        print_line("%-12s %s  %s (%s), %s%s%s", d->name, kind_name(d->kind), d->model, d->vendor,
                   d->memory_bytes ? bytes_text((double)d->memory_bytes).text : "memory not known",
                   d->is_discrete ? ", discrete" : "", d->is_virtual ? ", virtual" : "");
        for (size_t j = 0; j < d->property_count; j++)
            print_line("%17s %s: %s", "", d->properties[j].key, d->properties[j].value);
    }
    if (list->absent_count)
        printf("\nAbsent\n");
    for (size_t i = 0; i < list->absent_count; i++)
        print_line("%-12s %s", list->absent[i].key, list->absent[i].value);
}

typedef struct {
    json report;
    bool is_open;
} kernel_listing;

/* The report opens only once there is something to say, so that an error can take its place. */
static void open_listing(kernel_listing *l) {
    if (l->is_open)
        return;
    l->is_open = true;
    l->report = json_report();
    json_open(&l->report, "kernels", '[');
}

static void print_kernel_json(void *context, const char *op_type, const char *kernel,
                              const char *condition) {
    json *j = &((kernel_listing *)context)->report;
    open_listing(context);
    json_open(j, NULL, '{');
    json_text(j, "operator", op_type);
    json_text(j, "kernel", kernel);
    json_text(j, "condition", condition);
    json_close(j, '}');
}

static void print_kernel(void *context, const char *op_type, const char *kernel,
                         const char *condition) {
    (void)context;
    print_line("%-40s %s%s%s", op_type, kernel, *condition ? ": " : "", condition);
}

static bool list_kernels(const arguments *args) {
    kernel_listing l = {0};
    if (!succeeded(linnet_env_list_kernels(args->session.env, args->kernels_of,
                                           args->json ? print_kernel_json : print_kernel, &l),
                   NULL))
        return false;
    if (args->json) {
        open_listing(&l);
        json_close(&l.report, ']');
        json_close(&l.report, '}');
    }
    return true;
}

bool devices_command(const arguments *args) {
    if (args->kernels_of)
        return list_kernels(args);
    linnet_device_list *list;
    progress_begin("Looking for devices");
    if (!succeeded(linnet_env_list_devices(args->session.env, &list), NULL))
        return false;
    if (args->json)
        print_json(list);
    else
        print_table(list);
    linnet_device_list_release(list);
    return true;
}
