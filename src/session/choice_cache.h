/* Remembers which device was fastest, in one small file for each model and machine. */
#ifndef LINNET_SESSION_CHOICE_CACHE_H
#define LINNET_SESSION_CHOICE_CACHE_H

#include "session/schedule.h"

/* Covers the graph, the sample shapes, the options, the devices and Linnet's version. */
uint64_t choice_key(const schedule_request *request, const selection *devices,
                    linnet_tensor *const *samples);
/* The device's name. Empty if nothing is stored, or it is damaged or of another format. */
phrase choice_recall(const char *folder, uint64_t key);
bool choice_remember(const char *folder, uint64_t key, const char *name);

#endif
