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

#ifdef _WIN32
#define WHEEL_LIBRARIES "bin"

/* cuDNN opens its parts by name, and Windows would not look for them beside it. */
static void open_parts(const char *folder, const char *within) {
    char pattern[LONGEST_PATTERN];
    snprintf(pattern, sizeof pattern, "%s/cudnn_*64_9.dll", within);
    os_names parts = os_glob(folder, pattern);
    for (size_t i = 0; i < parts.count; i++)
        os_library_open(parts.at[i], OS_LIBRARY_KEEP);
    os_free_names(&parts);
}
#else
#define WHEEL_LIBRARIES "lib"
#endif

/* `within` is a pattern. */
static void try_folder(search *s, const char *folder, const char *within) {
    char pattern[LONGEST_PATTERN];
    snprintf(pattern, sizeof pattern, "%s/%s", within, s->file);
    os_names matches = os_glob(folder, pattern);
    for (size_t i = 0; !s->found && i < matches.count; i++)
        s->found = os_library_open(matches.at[i], OS_LIBRARY_KEEP);
    os_free_names(&matches);
#ifdef _WIN32
    if (s->found && strcmp(s->wheel, "cudnn") == 0)
        open_parts(folder, within);
#endif
}

/* Relative folders are passed over, so that no code is loaded from the working one. */
static void try_list(search *s, const char *folders, const char *within) {
    for (const char *rest = folders; !s->found && rest && *rest;
         rest += strspn(rest, OS_LIST_SEPARATOR)) {
        char folder[OS_PATH_MAX];
        int length = (int)strcspn(rest, OS_LIST_SEPARATOR);
        if (snprintf(folder, sizeof folder, "%.*s", length, rest) < OS_PATH_MAX &&
            os_is_rooted(folder))
            try_folder(s, folder, within);
        rest += length;
    }
}

static void try_wheels(search *s, const char *folders, const char *to_packages) {
    char within[LONGEST_PATTERN / 2];
    snprintf(within, sizeof within, "%s/nvidia/%s/" WHEEL_LIBRARIES, to_packages, s->wheel);
    try_list(s, folders, within);
    snprintf(within, sizeof within, "%s/nvidia/cu1*/" WHEEL_LIBRARIES, to_packages);
    try_list(s, folders, within);
#ifdef _WIN32
    snprintf(within, sizeof within, "%s/nvidia/cu1*/bin/x86_64", to_packages);
    try_list(s, folders, within);
    snprintf(within, sizeof within, "%s/torch/lib", to_packages);
    try_list(s, folders, within);
#endif
}

static void try_own_packages(search *s) {
    region memory = {0};
    const char *own = library_own_folder(&memory);
    try_wheels(s, own, "/../..");
    try_wheels(s, own, "/../../..");
    region_free(&memory);
    try_wheels(s, os_variable("PYTHONPATH"), "");
}

static void try_loader(search *s) {
    if (!s->found)
        s->found = os_library_open(s->file, OS_LIBRARY_KEEP);
}

/* Packages come before the system, since a PyTorch that is imported later gets the same copy. */
#ifdef _WIN32
static void try_everywhere(search *s) {
    try_own_packages(s);
    try_wheels(s, os_variable("VIRTUAL_ENV"), "/Lib/site-packages");
    try_wheels(s, os_variable("CONDA_PREFIX"), "/Lib/site-packages");
    try_loader(s);
    try_list(s, os_variable("PATH"), "");
    try_list(s, os_variable("CONDA_PREFIX"), "/Library/bin");
    try_list(s, os_variable("CUDA_PATH"), "/bin");
    try_list(s, os_variable("CUDA_PATH"), "/bin/x64");
}
#else
static void try_everywhere(search *s) {
    try_list(s, os_variable("LD_LIBRARY_PATH"), "");
    try_own_packages(s);
    try_wheels(s, os_variable("VIRTUAL_ENV"), "/lib*/python3*/site-packages");
    try_wheels(s, os_variable("CONDA_PREFIX"), "/lib/python3*/site-packages");
    try_wheels(s, os_variable("HOME"), "/.local/lib/python3*/site-packages");
    try_wheels(s, os_variable("PATH"), "/../lib*/python3*/*-packages");
    try_loader(s);
    try_list(s, os_variable("CONDA_PREFIX"), "/lib");
    try_list(s, os_variable("CUDA_HOME"), "/lib*");
    try_list(s, "/usr/local/cuda", "/lib*");
}
#endif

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
