#include "cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool refuse(const new_file *f, int error) {
    return FAIL("cannot write %s: %s", f->path, strerror(error));
}

size_t file_size(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 ? (size_t)about.st_size : 0;
}

bool begin_file(const char *path, new_file *f) {
    static size_t made;
    *f = (new_file){format_text("%s", path)};
    struct stat about;
    /* Renaming would put a plain file in the place of a pipe or a device. */
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return (f->stream = fopen(path, "wb")) || refuse(f, errno);
    const char *slash = strrchr(path, '/');
    f->temporary = format_text("%.*s.linnet-%ld-%zu.tmp", slash ? (int)(slash + 1 - path) : 0, path,
                               (long)getpid(), made++);
    /* Only a process that was killed can have left this name. */
    unlink(f->temporary);
    return (f->stream = fopen(f->temporary, "wbx")) || refuse(f, errno);
}

bool finish_file(new_file *f) {
    bool written = fflush(f->stream) == 0 && !ferror(f->stream) &&
                   (!f->temporary || fsync(fileno(f->stream)) == 0);
    int error = errno;
    bool closed = fclose(f->stream) == 0;
    f->stream = NULL;
    return (written && closed) || refuse(f, written ? errno : error);
}

bool publish_file(new_file *f) {
    if (f->temporary && rename(f->temporary, f->path) != 0)
        return refuse(f, errno);
    free(f->temporary);
    f->temporary = NULL;
    return true;
}

void close_file(new_file *f) {
    if (f->stream)
        fclose(f->stream);
    if (f->temporary)
        unlink(f->temporary);
    free(f->temporary);
    free(f->path);
    *f = (new_file){0};
}
