#include "platform/libraries.h"

#include "platform/files.h"
#include "platform/windows/system.h"

#include <psapi.h>
#include <stdlib.h>
#include <wchar.h>

static _Thread_local DWORD last_error;

/* The working folder and PATH are never searched, since others may write there. */
static HMODULE load(const wchar_t *name, bool is_path) {
    DWORD outer;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &outer);
    HMODULE library = LoadLibraryExW(name, NULL,
                                     LOAD_LIBRARY_SEARCH_DEFAULT_DIRS |
                                         (is_path ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0));
    last_error = GetLastError();
    SetThreadErrorMode(outer, NULL);
    return library;
}

/* A library sees the path that it was loaded by, and not all can read the long form. */
static wchar_t *loader_path(const char *path) {
    enum { PREFIX = 4 };
    wchar_t *wide = windows_path(path);
    if (wide && wcslen(wide) < MAX_PATH && wcslen(wide) > PREFIX && wide[PREFIX + 1] == L':')
        wmemmove(wide, wide + PREFIX, wcslen(wide + PREFIX) + 1);
    return wide;
}

void *os_library_open(const char *name, unsigned flags) {
    bool is_path = os_file_name(name) != name;
    wchar_t *wide = is_path ? loader_path(name) : windows_wide(name);
    HMODULE library = NULL;
    last_error = wide ? ERROR_MOD_NOT_FOUND : ERROR_INVALID_NAME;
    if (wide && (flags & OS_LIBRARY_IF_LOADED))
        GetModuleHandleExW(0, wide, &library);
    else if (wide)
        library = load(wide, is_path);
    free(wide);
    if (library && (flags & OS_LIBRARY_KEEP))
        GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                           (const wchar_t *)library, &library);
    return library;
}

const char *os_library_error(void) {
    enum { LONGEST = 200 };
    static _Thread_local char message[3 * LONGEST];
    wchar_t wide[LONGEST];
    DWORD flags =
        FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    return FormatMessageW(flags, NULL, last_error, 0, wide, LONGEST, NULL) &&
                   WideCharToMultiByte(CP_UTF8, 0, wide, -1, message, sizeof message, NULL, NULL)
               ? message
               : "the loader gave no reason";
}

library_function *os_library_find(void *library, const char *name) {
    return (library_function *)GetProcAddress(library, name);
}

/* Only the program's own exports are common to a process here. */
library_function *os_find_in_process(const char *name) {
    return os_library_find(GetModuleHandleW(NULL), name);
}

void os_library_close(void *library) {
    if (library)
        FreeLibrary(library);
}

HMODULE windows_own_module(DWORD flags) {
    static const wchar_t anchor = 0;
    HMODULE own = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags, &anchor, &own);
    return own;
}

void os_keep_own_library(void) {
    windows_own_module(GET_MODULE_HANDLE_EX_FLAG_PIN);
}

static char *path_of(HMODULE module) {
    enum { LONGEST_PATH = 1 << 15 };
    wchar_t *wide = malloc(LONGEST_PATH * sizeof *wide);
    char *path = wide && (GetModuleFileNameW(module, wide, LONGEST_PATH) || windows_failure())
                     ? windows_narrow(wide)
                     : NULL;
    free(wide);
    return path;
}

char *os_own_path(void) {
    char *path = path_of(windows_own_module(GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT)),
         *real = path ? os_real_path(path) : NULL;
    free(path);
    return real;
}

/* ---- Images ---- */

struct os_image {
    const char *path, *base;
    const IMAGE_NT_HEADERS *headers;
};

/* The reference keeps another thread from unloading it meanwhile. */
static void visit(HMODULE module, void (*function)(void *, const os_image *), void *context) {
    if (!GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (const wchar_t *)module,
                            &module))
        return;
    char *path = path_of(module);
    const char *base = (const char *)module;
    const void *headers = base + ((const IMAGE_DOS_HEADER *)module)->e_lfanew;
    function(context, &(os_image){path ? path : "", base, headers});
    free(path);
    FreeLibrary(module);
}

void os_each_image(void (*function)(void *context, const os_image *image), void *context) {
    enum { MOST_MODULES = 2048 };
    HMODULE modules[MOST_MODULES];
    DWORD size = 0;
    K32EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &size);
    for (size_t i = 0; i < size / sizeof(HMODULE) && i < MOST_MODULES; i++)
        visit(modules[i], function, context);
}

const char *os_image_path(const os_image *image) {
    return image->path;
}

bool os_image_holds(const os_image *image, uintptr_t address) {
    return address - (uintptr_t)image->base < image->headers->OptionalHeader.SizeOfImage;
}

/* The file header has the time or the hash of the link. The code differs with where it is loaded.
 */
void os_image_identify(const os_image *image,
                       void (*add)(void *context, const void *bytes, size_t size), void *context) {
    const IMAGE_NT_HEADERS *h = image->headers;
    add(context, &h->FileHeader, sizeof h->FileHeader);
    add(context, &h->OptionalHeader.CheckSum, sizeof h->OptionalHeader.CheckSum);
    add(context, IMAGE_FIRST_SECTION(h),
        h->FileHeader.NumberOfSections * sizeof(IMAGE_SECTION_HEADER));
}
