/* Offsets in a FlatBuffer lead forwards, so each table is written before what it refers to. */
#include "session/adapter.h"

#include "base/map.h"

#include <stdlib.h>
#include <string.h>

/* Both tables have four fields of one word each, and so share a vtable. */
enum { WORD = 4, VTABLE_AT = 2 * WORD, TABLE_SIZE = 5 * WORD, DATA_ALIGNMENT = 16 };

/* It only measures while `bytes` is null, and else finds them zeroed. */
typedef struct {
    uint8_t *bytes;
    size_t size;
} builder;

static size_t append(builder *b, const void *data, size_t size) {
    if (b->bytes && data && size)
        memcpy(b->bytes + b->size, data, size);
    b->size += size;
    return b->size - size;
}

static void set_word(const builder *b, size_t at, uint32_t word) {
    if (b->bytes)
        memcpy(b->bytes + at, &word, WORD);
}

static size_t field_of(size_t table, size_t slot) {
    return table + WORD * (1 + slot);
}

/* Makes the offset at `from` lead to a new table, and gives its place. */
static size_t add_table(builder *b, size_t from) {
    size_t at = b->size = round_up(b->size, WORD);
    set_word(b, from, (uint32_t)(at - from));
    set_word(b, append(b, NULL, TABLE_SIZE), (uint32_t)(at - VTABLE_AT));
    return at;
}

/* The same for a vector. It gives the place of the items, which have this alignment. */
static size_t add_vector(builder *b, size_t from, const void *items, size_t count, size_t width,
                         size_t alignment) {
    b->size = round_up(b->size + WORD, alignment) - WORD;
    set_word(b, from, (uint32_t)(b->size - from));
    set_word(b, append(b, NULL, WORD), (uint32_t)count);
    return append(b, items, count * width);
}

static void add_parameter(builder *b, size_t from, const linnet_named_tensor *p) {
    const tensor *t = &p->tensor->view;
    size_t table = add_table(b, from);
    set_word(b, field_of(table, PARAMETER_TYPE), t->type);
    add_vector(b, field_of(table, PARAMETER_NAME), p->name, strlen(p->name), 1, WORD);
    append(b, "", 1);
    add_vector(b, field_of(table, PARAMETER_DIMS), t->dims, (size_t)t->rank, sizeof *t->dims,
               sizeof *t->dims);
    add_vector(b, field_of(table, PARAMETER_DATA), t->data, tensor_bytes(t), 1, DATA_ALIGNMENT);
}

static size_t lay_out(const linnet_adapter_info *info, builder b) {
    static const uint16_t VTABLE[] = {3 * WORD, TABLE_SIZE, WORD, 2 * WORD, 3 * WORD, 4 * WORD};
    append(&b, "\0\0\0\0" ADAPTER_IDENTIFIER, VTABLE_AT);
    append(&b, VTABLE, sizeof VTABLE);
    size_t root = add_table(&b, 0);
    set_word(&b, field_of(root, ADAPTER_FORMAT), LINNET_ADAPTER_FORMAT);
    set_word(&b, field_of(root, ADAPTER_VERSION), (uint32_t)info->adapter_version);
    set_word(&b, field_of(root, ADAPTER_MODEL_VERSION), (uint32_t)info->model_version);
    size_t list =
        add_vector(&b, field_of(root, ADAPTER_PARAMETERS), NULL, info->parameter_count, WORD, WORD);
    for (size_t i = 0; i < info->parameter_count && b.size <= INT32_MAX; i++)
        add_parameter(&b, list + i * WORD, &info->parameters[i]);
    return b.size;
}

static linnet_status *check_parameters(const linnet_adapter_info *info, map *names) {
    for (size_t i = 0; i < info->parameter_count; i++) {
        const linnet_named_tensor *p = info->parameters ? &info->parameters[i] : NULL;
        if (!p || !p->name || !*p->name || !p->tensor ||
            linnet_tensor_memory_kind(p->tensor) == LINNET_DEVICE_MEMORY)
            return INVALID("parameter %zu needs a name and a tensor in host memory", i);
        const tensor *t = &p->tensor->view;
        if (!is_parameter_type(t->type) || !t->rank)
            return INVALID("parameter '%s' is %s %s, but an adapter holds only integers and floats "
                           "of whole bytes, with at least one axis",
                           p->name, type_text(t->type).text, shape_text(t).text);
        if (map_get(names, p->name, strlen(p->name)))
            return INVALID("two parameters are named '%s'", p->name);
        NEED(map_put(names, p->name, strlen(p->name), (void *)p));
    }
    return NULL;
}

linnet_status *linnet_adapter_save(const linnet_adapter_info *given, const char *path) {
    NEED_ADAPTERS();
    if (!given || !path)
        return INVALID("the adapter's info or its path is null");
    linnet_adapter_info info = {0};
    TRY(read_sized(&info, sizeof info, given));
    map names = {0};
    linnet_status *status = check_parameters(&info, &names);
    map_free(&names);
    TRY(status);
    size_t size = lay_out(&info, (builder){0});
    if (size >= INT32_MAX)
        return UNSUPPORTED("an adapter's file must be smaller than 2 GiB");
    uint8_t *bytes = calloc(1, size);
    NEED(bytes);
    lay_out(&info, (builder){bytes});
    status = file_save(path, bytes, size);
    free(bytes);
    return status;
}
