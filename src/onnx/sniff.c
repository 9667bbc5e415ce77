#include "onnx/reader.h"

#include <string.h>

static const struct {
    size_t offset;
    const char *start, *what;
} signatures[] = {
    {0, "version https://git-lfs", "a Git LFS pointer. Fetch the real file with 'git lfs pull'"},
    {0, "<", "an HTML or XML page. Download the raw file, not the page that shows it"},
    {0, "{", "JSON text, such as a server's error reply or a configuration file"},
    {0, "PK\x03\x04",
     "a zip archive, such as a PyTorch checkpoint. Unpack it or export it to ONNX"},
    {0, "\x1f\x8b", "gzip data. Decompress it first"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "GGUF", "a GGUF model"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model. Export it to ONNX"},
    {4, "TFL3", "a TensorFlow Lite model. Convert it to ONNX"},
    {4, "ORTM", "in ONNX Runtime's .ort format. Use the .onnx file that it was made from"},
    {8, "{\"", "a safetensors file, which has weights but no graph"},
};

static span skip_blanks(span bytes) {
    size_t skip = bytes.size >= 3 && memcmp(bytes.at, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (skip < bytes.size && bytes.at[skip] && strchr(" \t\r\n", bytes.at[skip]))
        skip++;
    return (span){bytes.at + skip, bytes.size - skip};
}

linnet_status *refuse_other_formats(span bytes) {
    if (!bytes.size)
        return status_new(LINNET_INVALID_FILE,
                          "expected an ONNX model, but this is empty (0 bytes)");
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        span from = signatures[i].offset ? bytes : skip_blanks(bytes);
        size_t length = strlen(signatures[i].start);
        if (from.size >= signatures[i].offset + length &&
            memcmp(from.at + signatures[i].offset, signatures[i].start, length) == 0)
            return status_new(LINNET_INVALID_FILE, "expected an ONNX model, but this is %s",
                              signatures[i].what);
    }
    /* Every writer puts the IR version first. */
    if (bytes.at[0] != NUMBER_TAG(1))
        return status_new(LINNET_INVALID_FILE,
                          "expected an ONNX model, but this does not start like one");
    return NULL;
}
