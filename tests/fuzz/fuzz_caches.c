/* Writes an entry of each cache, damages its file as the input says, and reads it. The input is a
 * length to cut the file to, and then places with bits to flip. */
#include "fuzz.h"

#include "base/os.h"
#include "cache.h"
#include "cpu/weight_cache.h"
#include "session/choice_cache.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char FOLDER[] = "cache";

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
    os_replace_file(found.gl_pathv[0], bytes,
                    size > 1 && data[0] % 2 ? (data[0] * 128U + data[1]) % (2 * length) : length);
    globfree(&found);
}

static void try_weights(const uint8_t *data, size_t size) {
    static _Alignas(CACHE_LINE) const char WEIGHTS[3 * CACHE_LINE] = "packed";
    os_piece blocks[] = {{WEIGHTS, CACHE_LINE}, {WEIGHTS, 0}, {WEIGHTS, sizeof WEIGHTS}};
    weight_cache written = {{0}, "cache/weights/entry", 1, NULL, blocks, COUNT_OF(blocks)},
                 read = {{0}, written.path, 1};
    weight_cache_write(&written, &(team){.size = 1});
    damage("cache/weights/*", data, size);
    weight_cache_read(&read, &(team){.size = 1});
    for (size_t i = 0; read.file && i < COUNT_OF(blocks); i++)
        if (read.block_count != COUNT_OF(blocks) || read.blocks[i].size != blocks[i].size ||
            memcmp(read.blocks[i].data, WEIGHTS, blocks[i].size) != 0)
            abort();
    weight_cache_free(&written);
    weight_cache_free(&read);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_weights(data, size);

    /* A changed name is harmless: it is only compared with those of the devices. */
    choice_remember(FOLDER, 1, "npu:0");
    damage("cache/fastest/*", data, size);
    phrase name = choice_recall(FOLDER, 1);
    if (name.length != strlen(name.text))
        abort();

    static const char BLOB[] = "what the driver compiled";
    cache_write(FOLDER, (digest){{1, 2}}, BLOB, sizeof BLOB);
    damage("cache/npu/*", data, size);
    cached_blob blob = cache_read(FOLDER, (digest){{1, 2}});
    if (blob.bytes && (blob.size != sizeof BLOB || memcmp(blob.bytes, BLOB, sizeof BLOB) != 0))
        abort();
    cache_close(&blob);
    return 0;
}
