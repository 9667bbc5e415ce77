/* Remembers which device was fastest, in one small file for each model and machine. */
#ifndef LINNET_SESSION_CHOICE_CACHE_H
#define LINNET_SESSION_CHOICE_CACHE_H

#include "base/cache_folder.h"
#include "session/schedule.h"

/* Covers the graph with its weights, the sample shapes, the options, the devices and Linnet's
 * version. */
linnet_status *choice_key(const schedule_request *request, const selection *devices,
                          linnet_tensor *const *samples, digest *key);
/* The device's name. Empty if nothing is stored, or it is damaged or of another format. */
strbuf choice_recall(cache_folder folder, digest key);
bool choice_remember(cache_folder folder, digest key, const char *name);

#endif
