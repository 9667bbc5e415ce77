/* A plugin's queue of work. */
#ifndef LINNET_ORT_ABI_STREAM_H
#define LINNET_ORT_ABI_STREAM_H

#include "ort_abi/ep_device.h"

struct OrtSyncStream {
    OrtSyncStreamImpl *impl;
    ep_library *library; /* retained */
};

bool device_has_streams(const OrtEpDevice *d);
/* `ep` and `options` may be null. `*out` is null if the plugin gives no stream after all. */
OrtStatus *stream_create(const OrtEpDevice *d, OrtEp *ep, const OrtKeyValuePairs *options,
                         OrtSyncStream **out);
/* Returns when its work is done. Accepts null. */
OrtStatus *stream_wait(OrtSyncStream *stream);

#endif
