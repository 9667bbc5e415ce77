#include "onnx/sniff.h"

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
    {8, "{\"", "a safetensors file, which has weights but no graph"},
};

/* What servers and tools leave in place of a file that they cannot deliver. */
static const char *const ERROR_PHRASES[] = {"not found",    "denied",         "forbidden",
                                            "unauthorized", "error",          "restricted",
                                            "invalid ",     "/annex/objects/"};

static span skip_blanks(span bytes) {
    size_t skip = bytes.size >= 3 && memcmp(bytes.at, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (skip < bytes.size && bytes.at[skip] && strchr(" \t\r\n", bytes.at[skip]))
        skip++;
    return (span){bytes.at + skip, bytes.size - skip};
}

static const char *other_format(span bytes) {
    for (size_t i = 0; bytes.size && i < COUNT_OF(signatures); i++) {
        span from = signatures[i].offset ? bytes : skip_blanks(bytes);
        size_t length = strlen(signatures[i].start);
        if (from.size >= signatures[i].offset + length &&
            memcmp(from.at + signatures[i].offset, signatures[i].start, length) == 0)
            return signatures[i].what;
    }
    return NULL;
}

static bool is_text(span bytes) {
    for (size_t i = 0; i < bytes.size; i++)
        if (bytes.at[i] < ' ' && (!bytes.at[i] || !strchr("\t\r\n", bytes.at[i])))
            return false;
    return true;
}

/* Weights can start with any byte and can be all printable, so being text is not enough. */
const char *describe_placeholder(span head) {
    static const char *const STARTS[] = {
        "version https://git-lfs", "<!doctype", "<html", "<?xml", "<head", "<body", "<!--"};
    char text[SNIFFED_BYTES + 1] = "";
    if (!head.size || !is_text(head = (span){head.at, min_size(head.size, SNIFFED_BYTES)}))
        return NULL;
    span start = skip_blanks(head);
    for (size_t i = 0; i < start.size; i++)
        text[i] = (char)(start.at[i] >= 'A' && start.at[i] <= 'Z' ? start.at[i] | 32 : start.at[i]);
    bool is_known =
        (*text == '{' && text[1 + strspn(text + 1, " \t\r\n")] == '"' && strstr(text, "\":")) ||
        (*text == '<' && strstr(text, "</") && strstr(text, "><"));
    for (size_t i = 0; i < COUNT_OF(STARTS); i++)
        is_known |= strncmp(text, STARTS[i], strlen(STARTS[i])) == 0;
    if (is_known && other_format(head))
        return other_format(head);
    for (size_t i = 0; i < COUNT_OF(ERROR_PHRASES); i++)
        if (strstr(text, ERROR_PHRASES[i]))
            return "text, such as a server's error reply or a link. Download the real file";
    return NULL;
}

linnet_status *refuse_other_formats(span bytes) {
    if (!bytes.size)
        return status_new(LINNET_INVALID_FILE,
                          "expected an ONNX model, but this is empty (0 bytes)");
    const char *what = other_format(bytes) ? other_format(bytes) : describe_placeholder(bytes);
    if (what)
        return status_new(LINNET_INVALID_FILE, "expected an ONNX model, but this is %s", what);
    /* Every writer puts the IR version first. */
    if (bytes.at[0] != NUMBER_TAG(1))
        return status_new(LINNET_INVALID_FILE,
                          "expected an ONNX model, but this does not start like one");
    return NULL;
}
