/* Saves outputs under safe names. Each goes to a temporary file first, so none is left cut off. */
#include "cli.h"

#include "platform/files.h"
#include "platform/folders.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_STEM = 200 };

typedef struct {
    char *stem;
    new_file file;
} output_file;

/* Letters of any script stay. A leading dot or dash would hide the file or read as an option. */
static char *safe_stem(const char *name) {
    char *stem = allocate(LONGEST_STEM + 5, 1);
    for (size_t length = 0; *name && length < LONGEST_STEM;) {
        size_t size = text_printable_length(name);
        bool kept = size > 1 ||
                    (size && (isalnum((unsigned char)*name) || (length && strchr(".-", *name))));
        size = max_size(size, 1);
        memcpy(stem + length, kept ? name : "_", size);
        length += size;
        name += size;
    }
    return stem;
}

static bool is_same_file_name(const char *a, const char *b) {
    return OS_NAMES_IGNORE_CASE
               ? strlen(a) == strlen(b) && text_same_prefix_ignoring_case(a, b, strlen(a))
               : strcmp(a, b) == 0;
}

static bool is_taken(const output_file *files, size_t count, const char *stem) {
    for (size_t i = 0; i < count; i++)
        if (files[i].stem && is_same_file_name(files[i].stem, stem))
            return true;
    return false;
}

/* Names that are safe as they stand go first, so that a changed name never takes theirs. */
static void choose_names(const linnet_info *info, output_file *files) {
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < info->output_count; i++) {
            char *safe = safe_stem(info->outputs[i]->name);
            for (size_t copy = 1;
                 !files[i].stem && (pass || strcmp(safe, info->outputs[i]->name) == 0); copy++) {
                char *stem =
                    copy == 1 ? format_text("%s", safe) : format_text("%s-%zu", safe, copy);
                if (is_taken(files, info->output_count, stem))
                    free(stem);
                else
                    files[i].stem = stem;
            }
            free(safe);
        }
    }
}

static bool make_folder(const char *folder) {
    char *path = format_text("%s/", folder);
    int error = 0;
    for (char *slash = path; (slash = strpbrk(slash + 1, OS_SEPARATORS));) {
        *slash = 0;
        if (!os_make_folder(path, false) && errno != EEXIST && !error)
            error = errno;
        *slash = '/';
    }
    free(path);
    os_file_info info;
    if (os_path_info(folder, &info) && info.kind == OS_FOLDER)
        return true;
    return FAIL("cannot make the folder %s: %s", folder,
                error ? strerror(error) : "a file has that name");
}

static bool write_output(const char *folder, const workload *w, size_t index, output_file *out) {
    const linnet_tensor *tensor = w->outputs[index];
    const char *name = w->info->outputs[index]->name;
    linnet_type type = linnet_tensor_type(tensor);
    linnet_tensor *widened = NULL;
    if (numpy_type(type) != type) {
        note("output '%s' is saved as %s, since NumPy has no %s", name,
             linnet_type_name(numpy_type(type)), linnet_type_name(type));
        if (!succeeded(linnet_tensor_convert(tensor, numpy_type(type), &widened), NULL))
            return false;
    }
    bool as_npy = fits_npy(tensor);
    char *path = format_text("%s/%s.%s", folder, out->stem, as_npy ? "npy" : "pb");
    bool written = begin_file(path, &out->file);
    if (written && as_npy)
        write_npy(out->file.stream, widened ? widened : tensor);
    else if (written)
        written = write_proto(out->file.stream, name, tensor);
    linnet_tensor_release(widened);
    free(path);
    return written && finish_file(&out->file);
}

bool save_outputs(const char *folder, const workload *w, char **paths) {
    size_t count = w->info->output_count;
    output_file *files = allocate(count, sizeof *files);
    progress_begin("Saving");
    choose_names(w->info, files);
    bool saved = make_folder(folder);
    for (size_t i = 0; saved && i < count; i++)
        saved = write_output(folder, w, i, &files[i]);
    for (size_t i = 0; i < count; i++) {
        saved = saved && publish_file(&files[i].file);
        paths[i] = saved ? format_text("%s", files[i].file.path) : NULL;
        close_file(&files[i].file);
        free(files[i].stem);
    }
    free(files);
    return saved;
}
