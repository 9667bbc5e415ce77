#include "platform/process.h"

#include "platform/locks.h"
#include "platform/windows/system.h"

#include <psapi.h>
#include <stdlib.h>
#include <string.h>

/* Callers keep what os_variable gives, so each value's UTF-8 is kept here, once. */
typedef struct kept_value {
    struct kept_value *next;
    char *text;
} kept_value;

static os_mutex values_lock;
static kept_value *values;

/* Takes over the text. */
static const char *keep(char *text) {
    os_mutex_lock(&values_lock);
    kept_value *v = values;
    while (v && strcmp(v->text, text) != 0)
        v = v->next;
    if (!v && (v = malloc(sizeof *v))) {
        *v = (kept_value){values, text};
        values = v;
    }
    os_mutex_unlock(&values_lock);
    if (v && v->text == text)
        return text;
    free(text);
    return v ? v->text : NULL;
}

/* At exit, the destructors of other libraries may still call. */
__attribute__((destructor)) static void free_values(void) {
    for (kept_value *next; values && !os_is_ending(); values = next) {
        next = values->next;
        free(values->text);
        free(values);
    }
}

const char *os_variable(const char *name) {
    wchar_t *key = windows_wide(name);
    DWORD room = key ? GetEnvironmentVariableW(key, NULL, 0) : 0;
    wchar_t *value = room > 1 ? calloc(room, sizeof *value) : NULL;
    char *text =
        value && GetEnvironmentVariableW(key, value, room) < room ? windows_narrow(value) : NULL;
    free(value);
    free(key);
    return text ? keep(text) : NULL;
}

bool os_default_variable(const char *name, const char *value) {
    /* This sets both the C runtime's copy and the system's. */
    return os_variable(name) || _putenv_s(name, value) == 0;
}

const char *os_cache_home(const char **below) {
    *below = "";
    return os_variable("LOCALAPPDATA");
}

int os_process_id(void) {
    return (int)GetCurrentProcessId();
}

size_t os_peak_memory(void) {
    PROCESS_MEMORY_COUNTERS counters;
    return K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters)
               ? counters.PeakWorkingSetSize
               : 0;
}

bool os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
    return true;
}

bool os_at_exit(void (*handler)(void *key), void *key) {
    (void)handler, (void)key;
    return true;
}

void os_run_exit_handlers(void *key) {
    (void)key;
}

/* ntdll has it, but the system's headers do not. */
__declspec(dllimport) BOOLEAN NTAPI RtlDllShutdownInProgress(void);

bool os_is_ending(void) {
    return RtlDllShutdownInProgress();
}
