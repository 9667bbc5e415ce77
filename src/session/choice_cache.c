/* The file is one line: "linnet-fastest", the format's version, the key, and the device's name. */
#include "session/choice_cache.h"

#include "graph/fingerprint.h"

#include <string.h>

enum { FORMAT_VERSION = 2 };

static digest add_properties(digest sum, const linnet_property *properties, size_t count) {
    sum = digest_add(sum, &count, sizeof count);
    for (size_t i = 0; i < count; i++)
        sum = digest_text(digest_text(sum, properties[i].key), properties[i].value);
    return sum;
}

static digest add_device(digest sum, const linnet_device *d) {
    sum = digest_text(digest_text(digest_text(sum, d->name), d->vendor), d->model);
    return add_properties(sum, d->properties, d->property_count);
}

static digest digest_circumstances(const schedule_request *r, const selection *devices,
                                   linnet_tensor *const *samples) {
    const int settings[] = {r->options->threads, r->options->plain, r->options->no_cpu_fallback};
    digest sum = digest_add(digest_text((digest){0}, LINNET_VERSION), settings, sizeof settings);
    sum = add_device(sum, &r->env->cpu->info);
    for (size_t i = 0; i < devices->preferred.count; i++)
        sum = add_device(sum, &devices->preferred.at[i]->info);
    for (size_t i = 0; i < r->info->input_count; i++)
        sum = digest_add(sum, samples[i]->view.dims, (size_t)samples[i]->view.rank * sizeof(dim));
    return add_properties(sum, r->options->provider_options, r->options->provider_option_count);
}

linnet_status *choice_key(const schedule_request *r, const selection *devices,
                          linnet_tensor *const *samples, digest *key) {
    fingerprint f = {digest_circumstances(r, devices, samples)};
    region memory = {0};
    graph_part all;
    team threads;
    team_create(&threads, (size_t)r->options->threads);
    linnet_status *status = graph_as_part(r->g, &memory, &all);
    if (!status)
        status = fingerprint_part(&all, &threads, &f);
    team_destroy(&threads);
    region_free(&memory);
    *key = digest_add((digest){0}, &f, sizeof f);
    return status;
}

/* Gives the start of the line. */
static strbuf locate(cache_folder folder, digest key, cache_entry *entry) {
    cache_locate(folder, CHOICE_CACHE, key, entry);
    const char *slash = strrchr(entry->path, '/');
    strbuf start = {0};
    strbuf_printf(&start, "linnet-fastest %d %s ", FORMAT_VERSION, slash ? slash + 1 : "");
    return start;
}

strbuf choice_recall(cache_folder folder, digest key) {
    cache_entry entry;
    strbuf start = locate(folder, key, &entry), name = {0};
    input_file file;
    if (!cache_open(&entry, (file_piece){start.text, start.length}, &file))
        return name;
    char rest[sizeof name.text];
    size_t size = file.size - start.length;
    if (size && size < sizeof rest &&
        status_ignore(file_read_at(&file, start.length, rest, size)) && rest[size - 1] == '\n')
        strbuf_printf(&name, "%.*s", (int)size - 1, rest);
    file_close(&file);
    return name;
}

bool choice_remember(cache_folder folder, digest key, const char *name) {
    cache_entry entry;
    strbuf line = locate(folder, key, &entry);
    strbuf_printf(&line, "%s\n", name);
    return cache_store(&entry, &(file_piece){line.text, line.length}, 1);
}
