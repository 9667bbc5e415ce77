#include "cli.h"

#include "platform/files.h"
#include "platform/process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool refuse(const new_file *f, int error) {
    return FAIL("cannot write %s: %s", f->path, strerror(error));
}

size_t file_size(const char *path) {
    os_file_info info;
    return os_path_info(path, &info) ? (size_t)info.version.size : 0;
}

bool begin_file(const char *path, new_file *f) {
    static size_t made;
    *f = (new_file){format_text("%s", path)};
    os_file_info info;
    /* Renaming would put a plain file in the place of a pipe or a device. */
    if (os_path_info(path, &info) && info.kind != OS_REGULAR_FILE)
        return (f->stream = os_open_stream(path, "w")) || refuse(f, errno);
    f->temporary = format_text("%.*s.linnet-%d-%zu.tmp", (int)(os_file_name(path) - path), path,
                               os_process_id(), made++);
    /* Only a process that was killed can have left this name. */
    os_remove_file(f->temporary);
    return (f->stream = os_open_stream(f->temporary, "wx")) || refuse(f, errno);
}

bool finish_file(new_file *f) {
    bool written = fflush(f->stream) == 0 && !ferror(f->stream) &&
                   (!f->temporary || os_sync_stream(f->stream));
    int error = errno;
    bool closed = fclose(f->stream) == 0;
    f->stream = NULL;
    return (written && closed) || refuse(f, written ? errno : error);
}

bool publish_file(new_file *f) {
    if (f->temporary && !os_rename(f->temporary, f->path))
        return refuse(f, errno);
    free(f->temporary);
    f->temporary = NULL;
    return true;
}

void close_file(new_file *f) {
    if (f->stream)
        fclose(f->stream);
    if (f->temporary)
        os_remove_file(f->temporary);
    free(f->temporary);
    free(f->path);
    *f = (new_file){0};
}
