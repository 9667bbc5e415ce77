/* The terminal and signals, for the command and the Python package. The library itself leaves both
 * to its host. */
#ifndef LINNET_PLATFORM_CONSOLE_H
#define LINNET_PLATFORM_CONSOLE_H

#include <stdbool.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

bool os_is_terminal(FILE *stream);
/* Whether this process is the foreground job of the stream's terminal. */
bool os_is_foreground(FILE *stream);
/* Also true for a socket, and for a stream that is closed. */
bool os_is_pipe(FILE *stream);

/* Makes a write past the file size limit fail, where it would end the process. */
void os_ignore_file_size_signal(void);

/* Calls `listener` on Ctrl-C, after the handler that the program has installed. It runs as a signal
 * handler, on any thread, and possibly just after listening has stopped. False, with nothing to
 * stop, if the program ignores Ctrl-C or dies of it. There is one listener at a time, and only one
 * thread may call these two. */
bool os_listen_for_interrupt(void (*listener)(void));
/* Restores the program's handler, unless it has installed another since. */
void os_stop_listening_for_interrupt(void);

#ifdef __cplusplus
}
#endif

#endif
