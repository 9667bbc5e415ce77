/* The one JSON object that a command prints, and values that several commands put in it. */
#include "cli.h"

enum { REPORT_VERSION = 1 };

static bool reported;

void json_dims(json *j, const char *key, const int64_t *dims, const char *const *names,
               size_t rank) {
    json_open(j, key, '[');
    for (size_t axis = 0; axis < rank; axis++) {
        if (dims[axis] >= 0)
            json_whole(j, NULL, dims[axis]);
        else
            json_text(j, NULL, names && *names[axis] ? names[axis] : NULL);
    }
    json_close(j, ']');
}

void json_properties(json *j, const char *key, const linnet_property *items, size_t count) {
    json_open(j, key, '{');
    for (size_t i = 0; i < count; i++)
        json_text(j, items[i].key, items[i].value);
    json_close(j, '}');
}

void json_texts(json *j, const char *key, const char *const *texts, size_t count) {
    json_open(j, key, '[');
    for (size_t i = 0; i < count; i++)
        json_text(j, NULL, texts[i]);
    json_close(j, ']');
}

json json_report(void) {
    progress_end();
    reported = true;
    json j = {stdout};
    json_open(&j, NULL, '{');
    json_whole(&j, "version", REPORT_VERSION);
    return j;
}

bool json_was_reported(void) {
    return reported;
}
