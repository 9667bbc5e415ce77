/* The disk cache: one folder with one size limit, shared by all kinds of entry. Threads and
 * processes may use it at once. A cache only saves time, so no failure here is an error. */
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

/* Every entry starts with `magic`, which is "linnet-" and its kind. A binary entry starts with this
 * whole header. */
typedef struct {
    char magic[20];
    uint32_t version;
    digest key;
} cache_header;

cache_header cache_header_for(cache_kind kind, uint32_t version, digest key);
void cache_locate(cache_folder folder, cache_kind kind, digest name, cache_entry *entry);
/* Opens the entry if it starts with `expected`, and marks it as used. The caller closes the file,
 * and must validate the rest after reading it, since another process may change it. */
bool cache_open(const cache_entry *entry, file_piece expected, input_file *file);
/* Replaces the entry, unless it is larger than the limit, and evicts the least recently used. */
bool cache_store(const cache_entry *entry, const file_piece *pieces, size_t count);

#endif
