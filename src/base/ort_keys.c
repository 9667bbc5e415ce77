#include "base/ort_keys.h"

#include "base/util.h"

#include <stdio.h>
#include <string.h>

typedef enum {
    WORKS,
    FOR_PLUGINS,
    NO_EFFECT,
    REFUSED,
    REFUSED_IF_SAVING,
    REFUSED_WITH_DEVICE,
    REFUSED_WITH_CACHES,
    REFUSED_WITH_EXPERTS
} key_effect;

typedef struct {
    ort_key_scope scope;
    key_effect effect;
    const char *keys, *note;
} key_row;

static const key_row ROWS[] = {
#define KEYS(scope, effect, keys, note) {ORT_KEYS_OF_##scope, effect, keys, note},
#include "base/ort_keys.def"
#undef KEYS
};

static const char *next_key(const char *at) {
    at += strcspn(at, " ");
    return *at ? at + 1 : NULL;
}

/* `*defaults` is what follows the key in its row. */
static const key_row *find(ort_key_scope scope, const char *key, const char **defaults) {
    for (const key_row *row = ROWS; row < ROWS + COUNT_OF(ROWS); row++) {
        for (const char *at = row->keys; at && row->scope == scope; at = next_key(at)) {
            size_t length = strcspn(at, " =*");
            *defaults = at + length;
            if (strncmp(at, key, length) == 0 && (at[length] == '*' || !key[length]))
                return row;
        }
    }
    return NULL;
}

bool ort_key_is_known(ort_key_scope scope, const char *key) {
    const char *defaults;
    return find(scope, key, &defaults);
}

void ort_each_key(ort_key_scope scope, void (*visit)(void *, const char *, int), void *context) {
    for (const key_row *row = ROWS; row < ROWS + COUNT_OF(ROWS); row++)
        for (const char *at = row->keys; at && row->scope == scope; at = next_key(at))
            visit(context, at, (int)strcspn(at, " "));
}

static bool asks_for_nothing(const char *value, const char *defaults) {
    for (size_t length; *defaults == '=' || *defaults == '|'; defaults += length) {
        length = strcspn(++defaults, " |");
        if (strncmp(defaults, value, length) == 0 && !value[length])
            return true;
    }
    return !*value;
}

static bool uses(const linnet_info *model, const char *name) {
    for (size_t i = 0; model && i < model->operator_count; i++)
        if (strcmp(model->operators[i].name, name) == 0)
            return true;
    return false;
}

static bool refuses(const ort_review *review, key_effect effect) {
    switch (effect) {
    case REFUSED_IF_SAVING:
        return review->saves;
    case REFUSED_WITH_DEVICE:
        return review->has_device;
    case REFUSED_WITH_CACHES:
        return uses(review->model, "com.microsoft.GroupQueryAttention");
    case REFUSED_WITH_EXPERTS:
        return uses(review->model, "com.microsoft.MoE") ||
               uses(review->model, "com.microsoft.QMoE");
    default:
        return effect == REFUSED;
    }
}

static bool looks_like_a_key(const char *key) {
    static const char *const AREAS[] = {"session.", "optimization.", "memory."};
    for (size_t i = 0; i < COUNT_OF(AREAS); i++)
        if (strncmp(key, AREAS[i], strlen(AREAS[i])) == 0)
            return true;
    return false;
}

linnet_status *ort_review_entry(const ort_review *review, ort_key_scope scope,
                                linnet_property entry, ort_note *note) {
    const char *defaults;
    const key_row *row = find(scope, entry.key, &defaults);
    *note = (ort_note){!row && (scope == ORT_KEYS_OF_CUDA || looks_like_a_key(entry.key))};
    if (row && refuses(review, row->effect) && !asks_for_nothing(entry.value, defaults)) {
        snprintf(note->text, sizeof note->text, "%.100s cannot be '%.100s': %s", entry.key,
                 entry.value, row->note);
        return linnet_status_create(LINNET_UNSUPPORTED, note->text);
    }
    if (row && row->effect == NO_EFFECT)
        snprintf(note->text, sizeof note->text, "%.200s has no effect. %s", entry.key, row->note);
    if (note->is_warning)
        snprintf(note->text, sizeof note->text,
                 "'%.200s' has no effect, as ONNX Runtime 1.32 has no such %s", entry.key,
                 scope == ORT_KEYS_OF_CUDA  ? "CUDA option"
                 : scope == ORT_KEYS_OF_RUN ? "entry for a run"
                                            : "entry for a session");
    return NULL;
}
