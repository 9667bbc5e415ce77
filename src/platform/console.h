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

/* For the start of a command. A write past the file size limit then fails, where it would end the
 * process, and the terminal takes UTF-8 and escape sequences. Gives main's arguments as UTF-8,
 * which last as long as the process, or null when out of memory. */
char **os_begin_command(int *count, char **words);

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
