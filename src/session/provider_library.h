/* Loads providers' libraries, and plugins for ONNX Runtime through the provider that hosts them. */
#ifndef LINNET_SESSION_PROVIDER_LIBRARY_H
#define LINNET_SESSION_PROVIDER_LIBRARY_H

#include "device/device.h"

/* The caller releases the handle. Any thread may call it. */
linnet_status *provider_load(const char *path, provider_handle **out);

#endif
