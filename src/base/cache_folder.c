/* An entry's modification time records its last use. Eviction needs no lock between processes,
 * since a process that has a deleted entry open can still read it. */
#include "base/cache_folder.h"

#include "base/region.h"
#include "platform/folders.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const KIND_NAMES[CACHE_KINDS] = {"weights", "fastest", "npu"};

cache_header cache_header_for(cache_kind kind, uint32_t version, digest key) {
    cache_header header = {"", version, key};
    snprintf(header.magic, sizeof header.magic, "linnet-%s", KIND_NAMES[kind]);
    return header;
}

void cache_locate(cache_folder folder, cache_kind kind, digest name, cache_entry *entry) {
    uint64_t halves[2];
    memcpy(halves, &name, sizeof halves);
    entry->folder = folder;
    if (!*folder.path ||
        snprintf(entry->path, OS_PATH_MAX, "%s/%s/%016" PRIx64 "%016" PRIx64, folder.path,
                 KIND_NAMES[kind], halves[0], halves[1]) >= OS_PATH_MAX)
        *entry->path = 0;
}

bool cache_open(const cache_entry *entry, file_piece expected, input_file *file) {
    char found[sizeof(cache_header)];
    if (!status_ignore(file_open(entry->path, file)))
        return false;
    bool matches = expected.size <= sizeof found &&
                   status_ignore(file_read_at(file, 0, found, expected.size)) &&
                   memcmp(found, expected.data, expected.size) == 0;
    if (matches)
        os_touch(entry->path);
    else
        file_close(file);
    return matches;
}

/* ---- Eviction ---- */

typedef struct {
    const char *path;
    uint64_t size;
    int64_t used;
} listed_entry;

typedef struct {
    region memory;
    listed_entry *at;
    size_t count;
    uint64_t bytes;
} entry_list;

/* Entries of the first formats have shorter names. */
static bool has_entry_name(const char *name) {
    size_t digits = strspn(name, "0123456789abcdef");
    return (digits == 16 || digits == 32) && (!name[digits] || strcmp(name + digits, ".part") == 0);
}

/* The folder may hold other files, and an entry that is being written is locked. */
static bool is_evictable(const char *path, cache_kind kind, os_file_info *info) {
    cache_header expected = cache_header_for(kind, 0, (digest){0});
    char magic[sizeof expected.magic];
    os_handle file;
    if (!os_open(path, OS_READ_NO_LINK, &file))
        return false;
    size_t length = strlen(expected.magic);
    bool evictable = os_handle_info(file, info) && info->kind == OS_REGULAR_FILE &&
                     os_read_at(file, 0, magic, length) == (ptrdiff_t)length &&
                     memcmp(magic, expected.magic, length) == 0 &&
                     (!strchr(strrchr(path, '/'), '.') || os_try_lock_file(file, false));
    os_close(file);
    return evictable;
}

static void list_kind(const char *folder, cache_kind kind, entry_list *all) {
    const char *inner = region_format(&all->memory, "%s/%s", folder, KIND_NAMES[kind]);
    os_names names;
    if (!inner || !os_list_folder(inner, "*", &names))
        return;
    for (size_t i = 0; i < names.count; i++) {
        const char *path = has_entry_name(names.at[i])
                               ? region_format(&all->memory, "%s/%s", inner, names.at[i])
                               : NULL;
        os_file_info info;
        if (!path || !is_evictable(path, kind, &info) ||
            !region_grow(&all->memory, &all->at, all->count, sizeof *all->at))
            continue;
        all->at[all->count++] = (listed_entry){path, info.version.size, info.version.modified};
        all->bytes += info.version.size;
    }
    os_free_names(&names);
}

static int oldest_first(const void *left, const void *right) {
    int64_t a = ((const listed_entry *)left)->used, b = ((const listed_entry *)right)->used;
    return (a > b) - (a < b);
}

static void evict_down_to(const char *folder, uint64_t bytes, const char *spared) {
    entry_list all = {0};
    for (cache_kind kind = 0; kind < CACHE_KINDS; kind++)
        list_kind(folder, kind, &all);
    if (all.count)
        qsort(all.at, all.count, sizeof *all.at, oldest_first);
    for (size_t i = 0; i < all.count && all.bytes > bytes; i++) {
        const listed_entry *h = &all.at[i];
        /* Another process may have removed it already. */
        if (strcmp(h->path, spared) != 0 && (os_remove_file(h->path) || !os_path_exists(h->path)))
            all.bytes -= h->size;
    }
    region_free(&all.memory);
}

bool cache_store(const cache_entry *entry, const file_piece *pieces, size_t count) {
    if (!*entry->path)
        return false;
    uint64_t size = 0, limit = entry->folder.limit;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].size;
    bool stored = size <= limit && file_replace_with_pieces(entry->path, pieces, count);
    if (stored)
        os_touch(entry->path);
    evict_down_to(entry->folder.path, limit, stored ? entry->path : "");
    return stored;
}
