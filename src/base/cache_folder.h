/* The folder that all caches share, and its limit. A cache is only a short cut, so no failure here
 * is an error. */
#ifndef LINNET_BASE_CACHE_FOLDER_H
#define LINNET_BASE_CACHE_FOLDER_H

#include "base/digest.h"
#include "base/file.h"

typedef enum { WEIGHT_CACHE, CHOICE_CACHE, NPU_CACHE, CACHE_KINDS } cache_kind;

typedef struct {
    const char *path; /* "" for none */
    uint64_t limit;   /* bytes */
} cache_folder;

typedef struct {
    cache_folder folder;
    char path[OS_PATH_MAX]; /* "" if there is no place for it */
} cache_entry;

/* Every entry starts with "linnet-" and the name of its kind, and a binary one with all of this. */
typedef struct {
    char magic[20];
    uint32_t version;
    digest key;
} cache_header;

cache_header cache_header_for(cache_kind kind, uint32_t version, digest key);
void cache_locate(cache_folder folder, cache_kind kind, digest name, cache_entry *entry);
/* Opens the entry if it starts with `expected`, which counts as a use. The caller checks the rest,
 * on its own copy. */
bool cache_open(const cache_entry *entry, file_piece expected, input_file *file);
/* Replaces the entry, unless it is larger than the limit, and evicts the least recently used. */
bool cache_store(const cache_entry *entry, const file_piece *pieces, size_t count);

#endif
