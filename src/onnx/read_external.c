/* The files that a model is read from, and the tensors that lie in other files than its own. */
#include "onnx/read_tensor.h"

#include "device/data_file.h"
#include "device/slices.h"
#include "graph/graph.h"
#include "onnx/sniff.h"

#include <string.h>

enum { TENSOR_EXTERNAL = 13, ENTRY_KEY = 1, ENTRY_VALUE = 2 };

/* Some models have a file for each tensor, and a process may have few open. */
enum { MAX_OPEN_FILES = 16 };

linnet_status *tensor_source_open(tensor_source *source, const char *path, bool is_model,
                                  buffer **out) {
    const linnet_load_options *given = source->given;
    NEED(region_grow(&source->memory, &source->files, source->file_count, sizeof(source_file)));
    source_file *f = &source->files[source->file_count];
    f->path = path;
    if (given->copy_files == LINNET_COPY_NEVER)
        TRY(buffer_map(path, &f->contents, &f->version));
    else if (is_model || given->copy_files)
        TRY(slice_read_file(path, (size_t)given->threads, &f->contents, &f->version));
    else
        TRY(data_file_open(path, source->file_count < MAX_OPEN_FILES, &f->contents, &f->version));
    source->file_count++;
    *out = f->contents;
    return NULL;
}

void tensor_source_close(tensor_source *source) {
    for (size_t i = 0; i < source->file_count; i++)
        buffer_release(source->files[i].contents);
    map_free(&source->by_location);
    region_free(&source->memory);
}

static bool leaves_folder(const char *location) {
    if (os_is_rooted(location))
        return true;
    for (const char *part = location; *part; part += strspn(part, OS_SEPARATORS)) {
        size_t length = strcspn(part, OS_SEPARATORS);
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return true;
        part += length;
    }
    return false;
}

static linnet_status *read_location(region *memory, span location, const char **name) {
    TRY(span_text(memory, location, name));
    if (!**name)
        return BAD_MODEL("its external data has no location");
    if (leaves_folder(*name))
        return BAD_MODEL("its external data '%s' is outside the model's folder", *name);
    return NULL;
}

static linnet_status *note_missing(held_files *held, span location) {
    const char *name;
    TRY(read_location(&held->memory, location, &name));
    held->missing = name;
    return NULL;
}

static linnet_status *open_external(tensor_source *source, span location, buffer **file) {
    *file = map_get(&source->by_location, location.at, location.size);
    if (*file)
        return NULL;
    const char *name, *path;
    TRY(read_location(&source->memory, location, &name));
    if (!HAS_FILES || !source->folder)
        return INVALID("its data is in the external file '%s', and no folder was given", name);
    NEED(path = region_format(&source->memory, "%s/%s", source->folder, name));
    linnet_status *status = tensor_source_open(source, path, false, file);
    if (status)
        return status_within(status, "external data '%s'", path);
    NEED(map_put(&source->by_location, location.at, location.size, *file));
    return NULL;
}

static linnet_status *parse_size(span text, size_t *size) {
    *size = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.at[i] < '0' || text.at[i] > '9' || *size >= SIZE_CEILING / 4)
            return BAD_MODEL("'%.*s' is not an offset or a length of external data",
                             SPAN_ARGS(text));
        *size = *size * 10 + (size_t)(text.at[i] - '0');
    }
    return NULL;
}

static const linnet_named_bytes *supplied_file(const tensor_source *source, span location) {
    if (location.size > 2 && memcmp(location.at, "./", 2) == 0)
        location = (span){location.at + 2, location.size - 2};
    for (size_t i = 0; source->given && i < source->given->external_file_count; i++) {
        const linnet_named_bytes *file = &source->given->external_files[i];
        if (span_is(location, file->name + (strncmp(file->name, "./", 2) == 0 ? 2 : 0)))
            return file;
    }
    return NULL;
}

/* `whole` has no address if the file is unread. */
static linnet_status *check_range(const buffer *file, span whole, span location, range wanted,
                                  const tensor *t) {
    uint8_t start[SNIFFED_BYTES];
    span head = {whole.at ? whole.at : start, min_size(whole.size, sizeof start)};
    if (!whole.at && whole.size)
        TRY(unread_fetch(file, &(team){.size = 1}, (range){0, head.size}, start, NULL));
    const char *what = describe_placeholder(head);
    /* A byte tensor that fills its file may be meant as text, such as a vocabulary. */
    bool is_document = what && type_in(t->type, TYPES_INTEGER) && linnet_type_bits(t->type) == 8 &&
                       !wanted.begin && wanted.end == whole.size && !strstr(what, "LFS");
    if (what && !is_document)
        return status_new(LINNET_INVALID_FILE,
                          "external data '%.*s' should hold weights, but it is %s",
                          SPAN_ARGS(location), what);
    if (wanted.end <= whole.size)
        return NULL;
    return status_new(LINNET_INVALID_FILE,
                      "external data '%.*s' is cut off: it has %zu bytes, and %zu were expected",
                      SPAN_ARGS(location), whole.size, wanted.end);
}

static linnet_status *use_unread(tensor_source *source, const buffer *file, range wanted, tensor *t,
                                 buffer **memory) {
    size_t size = wanted.end - wanted.begin;
    TRY(expect_bytes(size, t));
    if (source->may_defer && size >= LARGE_WEIGHT)
        return unread_subrange(file, wanted.begin, size, memory);
    TRY(unread_failure(file, buffer_create_persistent(size, memory)));
    t->data = (*memory)->data;
    source->small_copies += size;
    return unread_fetch(file, &(team){.size = 1}, wanted, t->data, NULL);
}

linnet_status *read_external(tensor_source *source, span message, tensor *t, buffer **memory) {
    span location = {0};
    size_t offset = 0, length = 0;
    for (field entry; wire_find(&message, BYTES_TAG(TENSOR_EXTERNAL), &entry);) {
        span key = wire_get(entry.bytes, BYTES_TAG(ENTRY_KEY)).bytes,
             text = wire_get(entry.bytes, BYTES_TAG(ENTRY_VALUE)).bytes;
        if (span_is(key, "location"))
            location = text;
        else if (span_is(key, "offset"))
            TRY(parse_size(text, &offset));
        else if (span_is(key, "length"))
            TRY(parse_size(text, &length));
    }
    if (!length)
        length = tensor_bytes(t);
    if (source->original.at)
        return use_bytes(source, (span){source->original.at + offset, length}, source->file,
                         source->copy, t, memory);
    const linnet_named_bytes *lent = supplied_file(source, location);
    bool is_held = !HAS_FILES && source->held;
    if (!lent && is_held)
        TRY(note_missing(source->held, location));
    if (!lent && source->given && source->given->only_external_files)
        return INVALID("its file '%.*s' is not among those given in memory", SPAN_ARGS(location));
    buffer *file =
        is_held ? source->held->contents[1 + (lent - source->given->external_files)] : NULL;
    if (!lent)
        TRY(open_external(source, location, &file));
    span whole = lent ? (span){lent->bytes, lent->size} : (span){file->data, file->size};
    range wanted = {offset, offset + length};
    TRY(check_range(file, whole, location, wanted, t));
    if (file && file->kind == BUFFER_UNREAD)
        return use_unread(source, file, wanted, t, memory);
    return use_bytes(source, (span){length ? whole.at + offset : NULL, length}, file,
                     lent && source->given->use != LINNET_BORROW_BYTES, t, memory);
}
