/* The file is one line: "linnet-fastest", the format's version, the key, and the device's name. */
#include "session/choice_cache.h"

#include "base/os.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { FORMAT_VERSION = 1 };

/* Of each end of a constant. Reading all of a large model would cost more than loading it. */
enum { SAMPLED_BYTES = 4096 };

static uint64_t hash_text(uint64_t hash, const char *text) {
    return hash_bytes(hash, text, strlen(text));
}

static uint64_t hash_tensor(uint64_t hash, const tensor *t) {
    hash = hash_bytes(hash + t->type, t->dims, (size_t)max_int(t->rank, 0) * sizeof(dim));
    if (!t->known)
        return hash;
    size_t size = tensor_bytes(t), part = min_size(size, SAMPLED_BYTES);
    return hash_bytes(hash_bytes(hash, t->data, part), (const char *)t->data + size - part, part);
}

static uint64_t hash_node(uint64_t hash, const node *n) {
    hash = hash_text(hash + (uint64_t)n->opset, n->op_type);
    for (size_t i = 0; i < n->input_count; i++)
        if (n->inputs[i])
            hash = hash_tensor(hash + n->inputs[i]->id, &n->inputs[i]->t);
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++)
        hash = hash_bytes(hash_text(hash, a->name), a->items, type_bytes(a->type, a->count));
    return hash;
}

static uint64_t hash_device(uint64_t hash, const linnet_device *d) {
    hash = hash_text(hash_text(hash_text(hash, d->name), d->vendor), d->model);
    for (size_t i = 0; i < d->property_count; i++)
        hash = hash_text(hash_text(hash, d->properties[i].key), d->properties[i].value);
    return hash;
}

uint64_t choice_key(const schedule_request *r, const selection *devices,
                    linnet_tensor *const *samples) {
    const int settings[] = {r->options->threads, r->options->plain, r->options->no_cpu_fallback};
    uint64_t hash = hash_device(hash_bytes(hash_text(0, LINNET_VERSION), settings, sizeof settings),
                                &r->env->cpu->info);
    for (size_t i = 0; i < devices->preferred.count; i++)
        hash = hash_device(hash, &devices->preferred.at[i]->info);
    for (size_t i = 0; i < r->options->provider_option_count; i++) {
        const linnet_property *option = &r->options->provider_options[i];
        hash = hash_text(hash_text(hash, option->key), option->value);
    }
    for (size_t i = 0; i < r->info->input_count; i++)
        hash = hash_tensor(hash, &samples[i]->view);
    FOR_EACH_NODE (n, r->g)
        hash = hash_node(hash, n);
    return hash_node(hash, r->g->results);
}

/* Gives the start of the line, or nothing if there is no place for the file. */
static phrase locate(const char *folder, uint64_t key, char *path) {
    phrase start = {0};
    if (*folder && snprintf(path, PATH_MAX, "%s/fastest/%016" PRIx64, folder, key) < PATH_MAX)
        phrase_add(&start, "linnet-fastest %d %016" PRIx64 " ", FORMAT_VERSION, key);
    return start;
}

phrase choice_recall(const char *folder, uint64_t key) {
    char path[PATH_MAX];
    phrase start = locate(folder, key, path), name = {0};
    buffer *file = NULL;
    if (start.length)
        linnet_status_free(buffer_map(path, &file));
    if (!file)
        return name;
    const char *line = file->data;
    if (file->size > start.length && file->size < sizeof name.text &&
        memcmp(line, start.text, start.length) == 0 && line[file->size - 1] == '\n')
        phrase_add(&name, "%.*s", (int)(file->size - start.length - 1), line + start.length);
    buffer_release(file);
    return name;
}

bool choice_remember(const char *folder, uint64_t key, const char *name) {
    char path[PATH_MAX];
    phrase line = locate(folder, key, path);
    if (!line.length)
        return false;
    phrase_add(&line, "%s\n", name);
    return os_replace_file(path, line.text, line.length);
}
