/* NumPy's .npz format: a zip archive of .npy files, stored or deflated, often with zip64 fields. */
#include "inflate.h"

#include <stdlib.h>
#include <string.h>

enum { END_SIZE = 22, LOCATOR_SIZE = 20, END64_SIZE = 56, ENTRY_SIZE = 46, LOCAL_SIZE = 30 };
enum { STORED = 0, DEFLATED = 8, BEST_DEFLATE_RATIO = 1032 };

typedef struct {
    uint64_t method, checksum, size, packed_size, offset;
    bytes name;
} member;

/* The record of this size and signature at `offset`, or null. */
static const unsigned char *record_at(bytes zip, uint64_t offset, uint64_t size,
                                      const char *signature) {
    if (offset > zip.size || size > zip.size - offset)
        return NULL;
    return memcmp(zip.at + offset, signature, strlen(signature)) == 0 ? zip.at + offset : NULL;
}

static bool find_directory(bytes zip, uint64_t *offset, uint64_t *count) {
    size_t at = zip.size;
    const unsigned char *end = NULL;
    while (at && !end)
        end = record_at(zip, --at, END_SIZE, "PK\5\6");
    if (!end)
        return false;
    const unsigned char *locator = record_at(zip, at - LOCATOR_SIZE, LOCATOR_SIZE, "PK\6\7");
    const unsigned char *end64 =
        locator ? record_at(zip, number_at(locator + 8, 8), END64_SIZE, "PK\6\6") : NULL;
    *count = end64 ? number_at(end64 + 32, 8) : number_at(end + 10, 2);
    *offset = end64 ? number_at(end64 + 48, 8) : number_at(end + 16, 4);
    return *count <= zip.size / ENTRY_SIZE;
}

/* The zip64 field lists, in this order, those of the three that did not fit in 32 bits. */
static void widen_member(member *m, const unsigned char *extra, size_t size) {
    for (size_t at = 0, length; at + 4 <= size; at += 4 + length) {
        length = min_size((size_t)number_at(extra + at + 2, 2), size - at - 4);
        uint64_t *fields[] = {&m->size, &m->packed_size, &m->offset};
        for (size_t i = 0, used = 0;
             number_at(extra + at, 2) == 1 && i < COUNT_OF(fields) && used + 8 <= length; i++) {
            if (*fields[i] != UINT32_MAX)
                continue;
            *fields[i] = number_at(extra + at + 4 + used, 8);
            used += 8;
        }
    }
}

/* Reads the directory entry at `*offset` and steps past it. */
static bool read_member(bytes zip, uint64_t *offset, member *m) {
    const unsigned char *entry = record_at(zip, *offset, ENTRY_SIZE, "PK\1\2");
    if (!entry)
        return false;
    size_t name_size = (size_t)number_at(entry + 28, 2),
           extra_size = (size_t)number_at(entry + 30, 2);
    if (!record_at(zip, *offset, ENTRY_SIZE + name_size + extra_size, ""))
        return false;
    *m = (member){number_at(entry + 10, 2), number_at(entry + 16, 4),
                  number_at(entry + 24, 4), number_at(entry + 20, 4),
                  number_at(entry + 42, 4), {zip.at + *offset + ENTRY_SIZE, name_size}};
    widen_member(m, entry + ENTRY_SIZE + name_size, extra_size);
    *offset += ENTRY_SIZE + name_size + extra_size + number_at(entry + 32, 2);
    return true;
}

/* Moves the member's offset from its header to its data. */
static bool find_data(bytes zip, member *m) {
    const unsigned char *local = record_at(zip, m->offset, LOCAL_SIZE, "PK\3\4");
    if (!local)
        return false;
    m->offset += LOCAL_SIZE + number_at(local + 26, 2) + number_at(local + 28, 2);
    return record_at(zip, m->offset, m->packed_size, "") &&
           m->size / BEST_DEFLATE_RATIO <= m->packed_size;
}

static bool parse_member(const member *m, bytes packed, const char *origin, named_tensor *item) {
    bytes data =
        m->method == STORED ? packed : (bytes){allocate((size_t)m->size, 1), (size_t)m->size};
    bool whole =
        (m->method == STORED || inflate_all(packed, data)) && checksum_of(data) == m->checksum;
    bool parsed = whole ? parse_npy(data, origin, item)
                        : FAIL("%s: the data is damaged: its checksum does not match", origin);
    if (m->method != STORED)
        free(data.at);
    return parsed;
}

bool list_npz(const char *path, tensor_file *file) {
    uint64_t offset, count;
    if (!find_directory(file->archive, &offset, &count))
        return FAIL("%s: the .npz archive is cut off or damaged: it has no directory", path);
    file->items = allocate((size_t)count, sizeof *file->items);
    while (file->count < count) {
        member m;
        named_tensor *item = &file->items[file->count++];
        item->entry = offset;
        if (!read_member(file->archive, &offset, &m))
            return FAIL("%s: the .npz archive is damaged", path);
        if (m.name.size >= 4 && memcmp(m.name.at + m.name.size - 4, ".npy", 4) == 0)
            m.name.size -= 4;
        item->name = format_text("%.*s", (int)m.name.size, (const char *)m.name.at);
    }
    return true;
}

bool parse_npz_array(bytes zip, const char *path, named_tensor *item) {
    member m;
    if (!read_member(zip, &(uint64_t){item->entry}, &m) || !find_data(zip, &m))
        return FAIL("%s: the .npz archive is damaged", path);
    char *origin = format_text("%s, array '%s'", path, item->name);
    bool parsed =
        m.method == STORED || m.method == DEFLATED
            ? parse_member(&m, (bytes){zip.at + m.offset, (size_t)m.packed_size}, origin, item)
            : FAIL("%s: expected it to be stored or deflated, as NumPy does", origin);
    free(origin);
    return parsed;
}
