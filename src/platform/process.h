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
/* For libraries that are loaded later. A value that is there stays. False when out of memory. */
bool os_default_variable(const char *name, const char *value);
/* Where this user's caches belong: a variable's value, or null, and what follows that. */
const char *os_cache_home(const char **below);
int os_process_id(void);
/* The most memory that this program has had resident, or 0 if that is not known. */
size_t os_peak_memory(void);

/* Registers functions to run around each fork, until this code is unloaded. Any may be null. False
 * when out of memory. On a system without fork they are never called. */
bool os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* Like atexit, but the handler can be withdrawn. `key` is any address that is the caller's own.
 * Only glibc withdraws it. On Windows it is never called, and os_is_ending tells as much. */
bool os_at_exit(void (*handler)(void *key), void *key);
/* Runs and withdraws the handlers that were registered with `key`. */
void os_run_exit_handlers(void *key);
/* True on Windows once the system has killed the other threads, and is unloading the libraries. */
bool os_is_ending(void);

#ifdef __cplusplus
}
#endif

#endif
