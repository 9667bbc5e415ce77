#ifndef LINNET_PYTHON_ENTRIES_H
#define LINNET_PYTHON_ENTRIES_H

#include "binding.h"

using Workers = Owned<linnet_workers, linnet_workers_release>;

/* It stays null unless a session's entries ask for workers of its own. */
void create_workers(const py::dict &entries, int threads, Workers &workers);
/* Raises unless the session has each arena of a list such as "cpu:0;gpu:0". */
void check_arenas(const linnet_session *session, const char *list);

#endif
