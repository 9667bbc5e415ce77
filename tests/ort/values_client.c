/* Values and allocators at their edges. It runs in a folder that holds affine.onnx. */
#include "client.h"

#include <string.h>

static const int64_t TWO_BY_THREE[] = {2, 3};
static const float NUMBERS[] = {1, -2, 3, 4, 5, -6};

static OrtValue *wrap(void *data, size_t size, int64_t length, ONNXTensorElementDataType type) {
    OrtValue *value;
    MUST(CreateTensorWithDataAsOrtValue(cpu, data, size, &length, 1, type, &value));
    return value;
}

static OrtValue *strings(const char *const *texts, int64_t count) {
    OrtValue *value;
    MUST(CreateTensorAsOrtValue(heap, &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING, &value));
    MUST(FillStringTensor(value, texts, (size_t)count));
    return value;
}

/* It releases the items. */
static void show_container(ONNXType kind, OrtValue *first, OrtValue *second) {
    OrtValue *made;
    MUST(CreateValue((const OrtValue *[]){first, second}, 2, kind, &made));
    api->ReleaseValue(first);
    api->ReleaseValue(second);
    show_value(made);
}

static void make_containers(void) {
    int64_t keys[] = {9, -4, 9, 2};
    float values[] = {1, 2, 3, 1};
    _Alignas(float) char room[sizeof values + 1];
    void *misaligned = memcpy(room + 1, values, sizeof values);
    show_container(ONNX_TYPE_MAP, wrap(keys, sizeof keys, 4, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64),
                   strings((const char *[]){"high", "low", "high", ""}, 4));
    show_container(ONNX_TYPE_MAP, strings((const char *[]){"b", "ab", "a", "b"}, 4),
                   floats(values, (int64_t[]){4}, 1));
    show_container(ONNX_TYPE_SEQUENCE, floats(misaligned, (int64_t[]){2, 2}, 2),
                   floats(NULL, (int64_t[]){0}, 1));
}

/* All the buffers are asked for before any is filled. */
static void write_strings_in_place(void) {
    OrtValue *words = strings((const char *[]){"shorten", "", "keep"}, 3);
    char *first, *second, all[16] = "";
    size_t offsets[3];
    MUST(GetResizedStringTensorElementBuffer(words, 0, 5, &first));
    MUST(GetResizedStringTensorElementBuffer(words, 1, 3, &second));
    CODE(GetResizedStringTensorElementBuffer(words, 3, 1, &(char *){NULL}));
    first[0] = 'S';
    memcpy(second, (char[]){'n', 'e', 'w'}, 3);
    MUST(GetStringTensorContent(words, all, sizeof all, offsets, 3));
    printf("%s %zu %zu %zu\n", all, offsets[0], offsets[1], offsets[2]);
    show_value(words);
}

static void run_misaligned(OrtSession *session) {
    _Alignas(float) char in[sizeof NUMBERS + 1], out[sizeof NUMBERS + 1];
    float results[6];
    OrtValue *x = floats(memcpy(in + 1, NUMBERS, sizeof NUMBERS), TWO_BY_THREE, 2),
             *y = floats((void *)(out + 1), TWO_BY_THREE, 2);
    MUST(Run(session, NULL, X, (const OrtValue **)&x, 1, Y, 1, &y));
    show_value(floats(memcpy(results, out + 1, sizeof results), TWO_BY_THREE, 2));
    api->ReleaseValue(x);
    api->ReleaseValue(y);
}

static void run_with_shared_values(OrtSession *session) {
    float state[6];
    OrtValue *x = floats(memcpy(state, NUMBERS, sizeof state), TWO_BY_THREE, 2), *twice[2] = {0},
             *empty = floats(NULL, (int64_t[]){0, 3}, 2);
    MUST(Run(session, NULL, X, (const OrtValue **)&x, 1, (const char *[]){"y", "y"}, 2, twice));
    show_value(twice[0]);
    show_value(twice[1]);
    MUST(Run(session, NULL, X, (const OrtValue **)&x, 1, Y, 1, &x));
    show_value(x);
    show_value(run_x(session, empty));
    api->ReleaseValue(empty);
}

static long bytes_in_use(OrtAllocator *allocator) {
    OrtKeyValuePairs *stats;
    MUST(AllocatorGetStats(allocator, &stats));
    long bytes = strtol(api->GetKeyValue(stats, "InUse"), NULL, 10);
    api->ReleaseKeyValuePairs(stats);
    return bytes;
}

static void free_blocks_in_another_order(OrtSession *session) {
    enum { COUNT = 500, STEP = 7 };
    OrtAllocator *allocator;
    void *blocks[COUNT];
    MUST(CreateAllocator(session, cpu, &allocator));
    long before = bytes_in_use(allocator);
    for (size_t i = 0; i < COUNT; i++)
        MUST(AllocatorAlloc(allocator, i + 1, &blocks[i]));
    printf("taken %d\n", bytes_in_use(allocator) - before >= COUNT * COUNT / 2);
    for (size_t i = 0; i < COUNT; i++)
        MUST(AllocatorFree(allocator, blocks[i * STEP % COUNT]));
    printf("left %ld\n", bytes_in_use(allocator) - before);
    api->ReleaseAllocator(allocator);
}

static void show_memories(OrtSession *session) {
    const OrtMemoryInfo *input, *output;
    const char *names[2];
    MUST(SessionGetMemoryInfoForInputs(session, &input, 1));
    MUST(SessionGetMemoryInfoForOutputs(session, &output, 1));
    MUST(MemoryInfoGetName(input, &names[0]));
    MUST(MemoryInfoGetName(output, &names[1]));
    printf("%s to %s\n", names[0], names[1]);
}

int main(void) {
    begin();
    make_containers();
    write_strings_in_place();
    OrtSession *session = open_model("affine.onnx", new_options());
    show_memories(session);
    run_misaligned(session);
    run_with_shared_values(session);
    free_blocks_in_another_order(session);
    api->ReleaseSession(session);
    end();
    return 0;
}
