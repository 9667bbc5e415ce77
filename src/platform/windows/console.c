#include "platform/console.h"

#include "platform/windows/system.h"

#include <io.h>
#include <shellapi.h>
#include <signal.h>
#include <stdlib.h>

static HANDLE handle_of(FILE *stream) {
    return (HANDLE)_get_osfhandle(_fileno(stream));
}

/* One that cannot take escape sequences is treated as a file. */
bool os_is_terminal(FILE *stream) {
    DWORD mode;
    return GetConsoleMode(handle_of(stream), &mode) && (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

/* A console has no jobs. */
bool os_is_foreground(FILE *stream) {
    return os_is_terminal(stream);
}

bool os_is_pipe(FILE *stream) {
    DWORD type = GetFileType(handle_of(stream));
    return type == FILE_TYPE_PIPE || type == FILE_TYPE_UNKNOWN;
}

static UINT outer_code_page;

static void restore_code_page(void) {
    fflush(NULL);
    SetConsoleOutputCP(outer_code_page);
}

static void allow_escapes(FILE *stream) {
    DWORD mode;
    if (GetConsoleMode(handle_of(stream), &mode))
        SetConsoleMode(handle_of(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

/* main's own arguments are in a code page that may lack the characters of a path. */
char **os_begin_command(int *count, char **words) {
    outer_code_page = GetConsoleOutputCP();
    if (outer_code_page && atexit(restore_code_page) == 0)
        SetConsoleOutputCP(CP_UTF8);
    allow_escapes(stdout);
    allow_escapes(stderr);
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), count);
    static char **kept; /* as main's own are, until the process ends */
    kept = words = wide ? calloc((size_t)*count + 1, sizeof *words) : NULL;
    bool is_whole = words;
    for (int i = 0; is_whole && i < *count; i++)
        is_whole = (words[i] = windows_narrow(wide[i]));
    LocalFree(wide);
    return is_whole ? kept : NULL;
}

typedef void signal_handler(int);

static signal_handler *_Atomic outer_handler;
static void (*_Atomic interrupt_listener)(void);

/* The C runtime resets a handler before it calls it, and the program's installs itself again. */
static void on_interrupt(int number) {
    signal_handler *outer = outer_handler;
    if (outer == SIG_DFL || outer == SIG_IGN)
        return;
    outer(number);
    void (*listener)(void) = interrupt_listener;
    listener();
}

bool os_listen_for_interrupt(void (*listener)(void)) {
    interrupt_listener = listener;
    signal_handler *outer = signal(SIGINT, on_interrupt);
    if (outer == SIG_ERR)
        return false;
    outer_handler = outer;
    if (outer != SIG_DFL && outer != SIG_IGN)
        return true;
    os_stop_listening_for_interrupt();
    return false;
}

void os_stop_listening_for_interrupt(void) {
    signal_handler *latest = signal(SIGINT, outer_handler);
    if (latest != on_interrupt)
        signal(SIGINT, latest);
}
