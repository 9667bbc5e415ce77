/* Shared libraries. Any thread may call these. base/libraries.h has the forms that return a status.
 */
#ifndef LINNET_PLATFORM_LIBRARIES_H
#define LINNET_PLATFORM_LIBRARIES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of a library that is loaded by its path. */
#ifdef _WIN32
#define OS_MODULE_SUFFIX ".dll"
#else
#define OS_MODULE_SUFFIX ".so"
#endif

typedef void library_function(void);

enum {
    OS_LIBRARY_KEEP = 1,     /* it stays loaded after it is closed */
    OS_LIBRARY_IF_LOADED = 2 /* gives null unless the process has it already */
};

/* A name without a slash is looked for where the system's loader looks. The library's symbols are
 * bound at once, and stay its own. Each success needs one os_library_close. */
void *os_library_open(const char *name, unsigned flags);
/* Why this thread's last os_library_open failed. Valid until its next call here. */
const char *os_library_error(void);
/* Null if there is no such function. */
library_function *os_library_find(void *library, const char *name);
/* The same, among all that the program and the libraries loaded with it export. */
library_function *os_find_in_process(const char *name);
/* Accepts null. */
void os_library_close(void *library);

/* The real path of the library or program that holds this code, or null. The caller frees it. */
char *os_own_path(void);

/* On Windows, keeps the library that holds this code loaded. Elsewhere the linker sees to that. */
void os_keep_own_library(void);

/* A library as it is in memory, whatever is now on disk. Valid only during the callback.
 * macOS lacks these. */
typedef struct os_image os_image;

void os_each_image(void (*function)(void *context, const os_image *image), void *context);
const char *os_image_path(const os_image *image);
bool os_image_holds(const os_image *image, uintptr_t address);
/* Gives `add` the bytes that identify the build: its build id, or else its code and constants. */
void os_image_identify(const os_image *image,
                       void (*add)(void *context, const void *bytes, size_t size), void *context);

#endif
