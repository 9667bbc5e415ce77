/* An entry's time of modification is that of its last use. Processes need no lock to evict, since
 * one that has an entry open can still read it. */
#include "base/cache_folder.h"

#include "base/region.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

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
    if (!*folder.path || snprintf(entry->path, PATH_MAX, "%s/%s/%016" PRIx64 "%016" PRIx64,
                                  folder.path, KIND_NAMES[kind], halves[0], halves[1]) >= PATH_MAX)
        *entry->path = 0;
}

/* The file system's own clock is too coarse to order uses. Only the owner may name the time. */
static void mark_use(const char *path) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (utimensat(AT_FDCWD, path, (struct timespec[]){now, now}, 0))
        utimensat(AT_FDCWD, path, NULL, 0);
}

bool cache_open(const cache_entry *entry, os_piece expected, os_file *file) {
    char found[sizeof(cache_header)];
    if (!status_ignore(os_open_file(entry->path, file)))
        return false;
    bool matches = expected.size <= sizeof found &&
                   status_ignore(os_read_at(file, 0, found, expected.size)) &&
                   memcmp(found, expected.data, expected.size) == 0;
    if (matches)
        mark_use(entry->path);
    else
        os_close_file(file);
    return matches;
}

/* ---- Eviction ---- */

typedef struct {
    const char *path;
    uint64_t size;
    struct timespec used;
} holding;

typedef struct {
    region memory;
    holding *at;
    size_t count;
    uint64_t bytes;
} holdings;

/* Entries of the first formats have shorter names. */
static bool has_entry_name(const char *name) {
    size_t digits = strspn(name, "0123456789abcdef");
    return (digits == 16 || digits == 32) && (!name[digits] || strcmp(name + digits, ".part") == 0);
}

/* The folder may hold other files, and an entry that is being written is locked. */
static bool is_evictable(const char *path, cache_kind kind, struct stat *about) {
    cache_header expected = cache_header_for(kind, 0, (digest){0});
    char magic[sizeof expected.magic];
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0)
        return false;
    size_t length = strlen(expected.magic);
    bool evictable = fstat(file, about) == 0 && S_ISREG(about->st_mode) &&
                     read(file, magic, length) == (ssize_t)length &&
                     memcmp(magic, expected.magic, length) == 0 &&
                     (!strchr(strrchr(path, '/'), '.') || flock(file, LOCK_SH | LOCK_NB) == 0);
    close(file);
    return evictable;
}

static void list_kind(const char *folder, cache_kind kind, holdings *all) {
    const char *inner = region_format(&all->memory, "%s/%s", folder, KIND_NAMES[kind]);
    DIR *listing = inner ? opendir(inner) : NULL;
    if (!listing)
        return;
    for (const struct dirent *item; (item = readdir(listing));) {
        const char *path = has_entry_name(item->d_name)
                               ? region_format(&all->memory, "%s/%s", inner, item->d_name)
                               : NULL;
        struct stat about;
        if (!path || !is_evictable(path, kind, &about) ||
            !region_grow(&all->memory, &all->at, all->count, sizeof *all->at))
            continue;
        all->at[all->count++] = (holding){path, (uint64_t)about.st_size, about.st_mtim};
        all->bytes += (uint64_t)about.st_size;
    }
    closedir(listing);
}

static int oldest_first(const void *left, const void *right) {
    struct timespec a = ((const holding *)left)->used, b = ((const holding *)right)->used;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? -1 : 1;
    return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

static void evict_down_to(const char *folder, uint64_t bytes, const char *spared) {
    holdings all = {0};
    for (cache_kind kind = 0; kind < CACHE_KINDS; kind++)
        list_kind(folder, kind, &all);
    if (all.count)
        qsort(all.at, all.count, sizeof *all.at, oldest_first);
    for (size_t i = 0; i < all.count && all.bytes > bytes; i++) {
        const holding *h = &all.at[i];
        /* Another process may have been quicker. */
        if (strcmp(h->path, spared) != 0 && (unlink(h->path) == 0 || access(h->path, F_OK) != 0))
            all.bytes -= h->size;
    }
    region_free(&all.memory);
}

bool cache_store(const cache_entry *entry, const os_piece *pieces, size_t count) {
    if (!*entry->path)
        return false;
    uint64_t size = 0, limit = entry->folder.limit;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].size;
    bool stored = size <= limit && os_replace_with_pieces(entry->path, pieces, count);
    if (stored)
        mark_use(entry->path);
    evict_down_to(entry->folder.path, limit, stored ? entry->path : "");
    return stored;
}
