/* linnet devices */
#include "cli.h"

#include <inttypes.h>

static const char *kind_name(linnet_device_kind kind) {
    if (kind == LINNET_CPU)
        return "CPU";
    return kind == LINNET_GPU ? "GPU" : "NPU";
}

/* A byte that is not part of a printable character stands for the code point of its value. */
static void print_string(const char *text) {
    putchar('"');
    for (size_t length; *text; text += max_size(length, 1)) {
        length = text_printable_length(text);
        if (length)
            printf("%s%.*s", *text == '"' || *text == '\\' ? "\\" : "", (int)length, text);
        else
            printf("\\u%04x", (unsigned char)*text);
    }
    putchar('"');
}

static void print_member(const char *before, const char *key, const char *text) {
    fputs(before, stdout);
    print_string(key);
    fputs(": ", stdout);
    print_string(text);
}

static void print_device_json(const linnet_device *d) {
    static const char *const truth[] = {"false", "true"};
    print_member("\n    {", "name", d->name);
    print_member(", ", "provider", d->provider);
    print_member(", ", "kind", kind_name(d->kind));
    print_member(", ", "vendor", d->vendor);
    print_member(", ", "model", d->model);
    printf(", \"memory_bytes\": %" PRIu64 ", \"discrete\": %s, \"virtual\": %s, \"device_memory\": "
           "%s, \"pinned_memory\": %s, \"metadata\": {",
           d->memory_bytes, truth[!!d->is_discrete], truth[!!d->is_virtual],
           truth[!!d->has_device_memory], truth[!!d->has_pinned_memory]);
    for (size_t i = 0; i < d->property_count; i++)
        print_member(i ? ", " : "", d->properties[i].key, d->properties[i].value);
    fputs("}}", stdout);
}

static void print_json(const linnet_device_list *list) {
    fputs("{\n  \"devices\": [", stdout);
    for (size_t i = 0; i < list->count; i++) {
        fputs(i ? "," : "", stdout);
        print_device_json(list->devices[i]);
    }
    fputs("\n  ],\n  \"absent\": [", stdout);
    for (size_t i = 0; i < list->absent_count; i++) {
        print_member(i ? ",\n    {" : "\n    {", "provider", list->absent[i].key);
        print_member(", ", "reason", list->absent[i].value);
        putchar('}');
    }
    fputs(list->absent_count ? "\n  ]\n}\n" : "]\n}\n", stdout);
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

bool devices_command(const arguments *args) {
    linnet_device_list *list;
    if (!succeeded(linnet_env_list_devices(args->session.env, &list), NULL))
        return false;
    if (args->json)
        print_json(list);
    else
        print_table(list);
    linnet_device_list_release(list);
    return true;
}
