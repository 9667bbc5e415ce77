/* Writes an entry of each cache, damages its file as the input says, and reads it. The input is a
 * length to cut the file to, and then places with bits to flip. */
#include "fuzz.h"

#include "base/file.h"
#include "cache.h"
#include "cpu/weight_cache.h"
#include "session/choice_cache.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const cache_folder FOLDER = {"cache", 1 << 20};
static const digest KEY = {{1, 2}};

static void damage(const char *pattern, const uint8_t *data, size_t size) {
    static uint8_t bytes[1 << 16];
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        abort();
    FILE *file = fopen(found.gl_pathv[0], "rb");
    size_t length = fread(memset(bytes, 0, sizeof bytes), 1, sizeof bytes, file);
    fclose(file);
    for (size_t i = 2; i + 3 <= size; i += 3)
        bytes[(data[i] * 256U + data[i + 1]) % length] ^= data[i + 2];
    file_replace(found.gl_pathv[0], bytes,
                 size > 1 && data[0] % 2 ? (data[0] * 128U + data[1]) % (2 * length) : length);
    globfree(&found);
}

static void try_weights(const uint8_t *data, size_t size) {
    static _Alignas(CACHE_LINE) const char WEIGHTS[3 * CACHE_LINE] = "packed";
    file_piece blocks[] = {{WEIGHTS, CACHE_LINE}, {WEIGHTS, 0}, {WEIGHTS, sizeof WEIGHTS}};
    team alone = {.size = 1};
    weight_cache written = {.key = KEY, .blocks = blocks, .block_count = COUNT_OF(blocks)};
    cache_locate(FOLDER, WEIGHT_CACHE, KEY, &written.entry);
    weight_cache read = {.entry = written.entry, .key = KEY};
    weight_cache_write(&written, &alone);
    damage("cache/weights/*", data, size);
    weight_cache_open(&read, size % 2);
    for (size_t i = 0; read.replays && i < COUNT_OF(blocks); i++) {
        char room[sizeof WEIGHTS];
        void *block = room;
        if (weight_cache_fetch(&read, &alone, blocks[i].size, &block) &&
            memcmp(block, WEIGHTS, blocks[i].size) != 0)
            abort();
        weight_cache_record(&read, blocks[i]);
    }
    weight_cache_free(&written);
    weight_cache_free(&read);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_weights(data, size);

    /* A changed name is harmless: it is only compared with those of the devices. */
    choice_remember(FOLDER, KEY, "npu:0");
    damage("cache/fastest/*", data, size);
    strbuf name = choice_recall(FOLDER, KEY);
    if (name.length != strlen(name.text))
        abort();

    static const char BLOB[] = "what the driver compiled";
    cache_write(FOLDER, KEY, BLOB, sizeof BLOB);
    damage("cache/npu/*", data, size);
    cached_blob blob = cache_read(FOLDER, KEY);
    if (blob.bytes && (blob.size != sizeof BLOB || memcmp(blob.bytes, BLOB, sizeof BLOB) != 0))
        abort();
    cache_close(&blob);
    return 0;
}
