/* BLAKE3, against what its authors' implementation gives for the key and the input of their own
 * test vectors. */
#include "support.h"

#include "base/digest.h"

#include <stdio.h>
#include <string.h>

static const struct {
    size_t size;
    const char *hex;
} VECTORS[] = {
    {0, "92b2b75604ed3c761f9d6f62392c8a9227ad0ea3f09573e783f1498a4ed60d26"},
    {1, "6d7878dfff2f485635d39013278ae14f1454b8c0a3a2d34bc1ab38228a80c95b"},
    {63, "bb1eb5d4afa793c1ebdd9fb08def6c36d10096986ae0cfe148cd101170ce37ae"},
    {64, "ba8ced36f327700d213f120b1a207a3b8c04330528586f414d09f2f7d9ccb7e6"},
    {65, "c0a4edefa2d2accb9277c371ac12fcdbb52988a86edc54f0716e1591b4326e72"},
    {1023, "c951ecdf03288d0fcc96ee3413563d8a6d3589547f2c2fb36d9786470f1b9d6e"},
    {1024, "75c46f6f3d9eb4f55ecaaee480db732e6c2105546f1e675003687c31719c7ba4"},
    {1025, "357dc55de0c7e382c900fd6e320acc04146be01db6a8ce7210b7189bd664ea69"},
    {2049, "9f29700902f7c86e514ddc4df1e3049f258b2472b6dd5267f61bf13983b78dd5"},
    {8193, "954a2a75420c8d6547e3ba5b98d963e6fa6491addc8c023189cc519821b4a1f5"},
    {31744, "efa53b389ab67c593dba624d898d0f7353ab99e4ac9d42302ee64cbf9939a419"},
    {131072, "def66234dd1a614a994a3dbe7bbc8edf9bbc3fae90222334c8a77320f94d3fe8"},
    {131073, "a904833ff34d5679c332d6c30378bf7b4b4321f8fea0fa3ef87551ba2240f512"},
    {400001, "08d253d4f073b58b76c0b411a2409941a3d12c795a728bd7f5aa762a4425d793"},
};

static void it_is_keyed_blake3(void **state) {
    static uint8_t input[400001];
    for (size_t i = 0; i < sizeof input; i++)
        input[i] = (uint8_t)(i % 251);
    digest key;
    memcpy(&key, "whats the Elvish word for friend", sizeof key);
    for (size_t i = 0; i < COUNT_OF(VECTORS); i++) {
        digest sum = digest_add(key, input, VECTORS[i].size);
        char hex[2 * sizeof sum + 1];
        for (size_t at = 0; at < sizeof sum; at++)
            snprintf(hex + 2 * at, 3, "%02x", ((const uint8_t *)&sum)[at]);
        assert_string_equal(hex, VECTORS[i].hex);
    }
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_is_keyed_blake3)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
