/* The file is a header, each block's size and checksum, and the blocks, all padded to whole cache
 * lines. */
#include "cpu/weight_cache.h"

#include "base/build_id.h"
#include "graph/fingerprint.h"

#include <stdio.h>

enum { FORMAT_VERSION = 2 };

typedef struct {
    cache_header start;
    uint64_t block_count;
} header;

_Static_assert(sizeof(header) == CACHE_LINE, "blocks are aligned");

/* The name leaves out a file's weights and Linnet's build, so that a stale entry is replaced. */
linnet_status *weight_cache_locate(weight_cache *c, cache_folder folder, const char *model_path,
                                   const graph_part *source, const char *variant, team *threads) {
    const digest none = {0};
    fingerprint f = {digest_text(none, variant), digest_text(none, SOURCE_DIGEST)};
    TRY(fingerprint_part(source, threads, &f));
    c->key = digest_add(none, &f, sizeof f);
    cache_locate(folder, WEIGHT_CACHE, *model_path ? digest_text(f.structure, model_path) : c->key,
                 &c->entry);
    return NULL;
}

static size_t table_bytes(size_t block_count) {
    return round_up(block_count * sizeof(block_record), CACHE_LINE);
}

/* A checksum holds for one place in one entry. */
static digest seal(const weight_cache *c, size_t index, digest contents) {
    return digest_add(digest_add(c->key, &index, sizeof index), &contents, sizeof contents);
}

static bool read_table(weight_cache *c) {
    header found;
    size_t size = c->file.size;
    if (!status_ignore(file_read_at(&c->file, 0, &found, sizeof found)) ||
        found.block_count > size / sizeof(block_record))
        return false;
    c->record_count = (size_t)found.block_count;
    size_t bytes = table_bytes(c->record_count), end = c->offset = sizeof found + bytes;
    block_record *records = region_alloc(&c->memory, bytes, 1);
    if (!records || !status_ignore(file_read_at(&c->file, sizeof found, records, bytes)))
        return false;
    c->records = records;
    for (size_t i = 0; i < c->record_count && end <= size; i++)
        end += min_size(to_size(records[i].size), size);
    return end == size;
}

static void end_replay(weight_cache *c) {
    if (c->replays)
        file_close(&c->file);
    c->replays = false;
}

void weight_cache_open(weight_cache *c, bool maps) {
    cache_header expected = cache_header_for(WEIGHT_CACHE, FORMAT_VERSION, c->key);
    c->replays = cache_open(&c->entry, (file_piece){&expected, sizeof expected}, &c->file);
    if (c->replays &&
        !(read_table(c) && (!maps || status_ignore(buffer_map_open(&c->file, &c->mapping)))))
        end_replay(c);
}

static bool read_block(weight_cache *c, team *threads, size_t size, void **data) {
    size_t index = c->block_count;
    if (index == c->record_count || c->records[index].size != size)
        return false;
    if (c->mapping)
        *data = (char *)c->mapping->data + c->offset;
    digest sum;
    return status_ignore(c->mapping ? bulk_digest(threads, *data, size, &sum)
                                    : bulk_read(threads, &c->file, c->offset, *data, size, &sum)) &&
           digest_equal(seal(c, index, sum), c->records[index].sum);
}

bool weight_cache_fetch(weight_cache *c, team *threads, size_t size, void **data) {
    if (!read_block(c, threads, size, data))
        end_replay(c);
    c->offset += size;
    return c->replays;
}

bool weight_cache_record(weight_cache *c, file_piece block) {
    if (!region_grow(&c->memory, &c->blocks, c->block_count, sizeof *c->blocks))
        return false;
    c->blocks[c->block_count++] = block;
    return true;
}

void weight_cache_write(weight_cache *c, team *threads) {
    if (c->is_spoilt)
        remove(c->entry.path);
    if (c->is_spoilt || !c->block_count || (c->replays && c->block_count == c->record_count))
        return;
    header start = {cache_header_for(WEIGHT_CACHE, FORMAT_VERSION, c->key), c->block_count};
    block_record *records = region_alloc(&c->memory, table_bytes(c->block_count), 1);
    file_piece *pieces = REGION_NEW(&c->memory, file_piece, c->block_count + 2);
    if (!records || !pieces)
        return;
    pieces[0] = (file_piece){&start, sizeof start};
    pieces[1] = (file_piece){records, table_bytes(c->block_count)};
    for (size_t i = 0; i < c->block_count; i++) {
        file_piece block = pieces[i + 2] = c->blocks[i];
        digest sum;
        if (!status_ignore(bulk_digest(threads, block.data, block.size, &sum)))
            return;
        records[i] = (block_record){block.size, seal(c, i, sum)};
    }
    cache_store(&c->entry, pieces, c->block_count + 2);
}

void weight_cache_free(weight_cache *c) {
    end_replay(c);
    buffer_release(c->mapping);
    region_free(&c->memory);
}
