/* Looks for a library: in the process, where the user says, in NVIDIA's Python packages, where the
 * system's loader looks, and in the toolkit. */
#include "libraries/libraries.h"

#include "base/libraries.h"
#include "platform/files.h"
#include "platform/folders.h"
#include "platform/libraries.h"
#include "platform/process.h"

#include <stdio.h>
#include <string.h>

enum { LONGEST_PATTERN = 255 }; /* of what follows a folder */

typedef struct {
    const char *file, *wheel;
    void *found;
} search;

/* `within` is a pattern, and the first `length` bytes of `folder` are taken literally. */
static void try_folder(search *s, const char *folder, size_t length, const char *within) {
    char pattern[2 * OS_PATH_MAX + LONGEST_PATTERN];
    size_t used = 0;
    if (s->found || !length || length >= OS_PATH_MAX)
        return;
    for (size_t i = 0; i < length; i++) {
        if (strchr("*?[\\", folder[i]))
            pattern[used++] = '\\';
        pattern[used++] = folder[i];
    }
    snprintf(pattern + used, sizeof pattern - used, "%s/%s", within, s->file);
    os_names matches = os_glob(pattern);
    for (size_t i = 0; !s->found && i < matches.count; i++)
        s->found = os_library_open(matches.at[i], OS_LIBRARY_KEEP);
    os_free_names(&matches);
}

/* Relative folders are passed over, so that no code is loaded from the working one. */
static void try_list(search *s, const char *folders, const char *within) {
    for (const char *rest = folders; rest && *rest; rest += strspn(rest, ":")) {
        size_t length = strcspn(rest, ":");
        if (*rest == '/')
            try_folder(s, rest, length, within);
        rest += length;
    }
}

static void try_wheels(search *s, const char *folders, const char *to_packages) {
    char within[LONGEST_PATTERN];
    snprintf(within, sizeof within, "%s/nvidia/%s/lib", to_packages, s->wheel);
    try_list(s, folders, within);
    snprintf(within, sizeof within, "%s/nvidia/cu[0-9]*/lib", to_packages);
    try_list(s, folders, within);
}

static void try_packages(search *s) {
    region memory = {0};
    const char *own = library_own_folder(&memory);
    try_wheels(s, own, "/../..");
    try_wheels(s, own, "/../../..");
    region_free(&memory);
    try_wheels(s, os_variable("PYTHONPATH"), "");
    try_wheels(s, os_variable("VIRTUAL_ENV"), "/lib*/python3*/site-packages");
    try_wheels(s, os_variable("CONDA_PREFIX"), "/lib/python3*/site-packages");
    try_wheels(s, os_variable("HOME"), "/.local/lib/python3*/site-packages");
    try_wheels(s, os_variable("PATH"), "/../lib*/python3*/*-packages");
}

/* Packages come before the system, since a PyTorch that is imported later gets the same copy. */
static void try_everywhere(search *s) {
    try_list(s, os_variable("LD_LIBRARY_PATH"), "");
    try_packages(s);
    if (!s->found)
        s->found = os_library_open(s->file, OS_LIBRARY_KEEP);
    try_list(s, os_variable("CONDA_PREFIX"), "/lib");
    try_list(s, os_variable("CUDA_HOME"), "/lib*");
    try_list(s, "/usr/local/cuda", "/lib*");
}

void *find_library(const char *const *files, size_t count, const char *wheel) {
    const char *chosen = os_variable("LINNET_CUDA_PATH");
    search s = {.wheel = wheel};
    /* Parts of two copies of one library do not work together, so PyTorch's is used if it is here.
     */
    for (size_t i = 0; !s.found && i < count; i++)
        s.found = os_library_open(files[i], OS_LIBRARY_KEEP | OS_LIBRARY_IF_LOADED);
    for (size_t i = 0; !s.found && i < count; i++) {
        s.file = files[i];
        if (!chosen) {
            try_everywhere(&s);
            continue;
        }
        try_list(&s, chosen, "");
        try_wheels(&s, chosen, "");
    }
    return s.found;
}
