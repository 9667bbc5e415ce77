/* This process: its environment, forks and exit. Any thread may call these. */
#ifndef LINNET_PLATFORM_PROCESS_H
#define LINNET_PLATFORM_PROCESS_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An environment variable. Null when it is unset or empty, or the process has raised privileges. */
const char *os_variable(const char *name);
int os_process_id(void);
/* The most memory that this program has had resident, or 0 if that is not known. */
size_t os_peak_memory(void);

/* Registers functions to run around each fork, until this code is unloaded. Any may be null. False
 * when out of memory. On a system without fork they are never called. */
bool os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* Like atexit, but the handler can be withdrawn. `key` is any address that is the caller's own. */
bool os_at_exit(void (*handler)(void *key), void *key);
/* Runs and withdraws the handlers that were registered with `key`. */
void os_run_exit_handlers(void *key);

#ifdef __cplusplus
}
#endif

#endif
