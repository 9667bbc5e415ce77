#include "onnx/wire.h"

#include <inttypes.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Weights are used where they lie in the file, which is little-endian."
#endif

linnet_status *wire_check(span message) {
    uint64_t missing;
    if (wire_is_whole(message, &missing))
        return NULL;
    if (!missing)
        return status_new(LINNET_INVALID_FILE, "the data is damaged: it is not valid protobuf");
    return status_new(
        LINNET_INVALID_FILE,
        "the data is cut off (truncated): at least %" PRIu64 " more bytes were expected", missing);
}

linnet_status *span_text(region *memory, span s, const char **text) {
    *text = "";
    if (!s.size)
        return NULL;
    if (memchr(s.at, 0, s.size))
        return BAD_MODEL("the name that starts '%.*s' holds a NUL byte", SPAN_ARGS(s));
    NEED(*text = region_string(memory, (const char *)s.at, s.size));
    return NULL;
}
