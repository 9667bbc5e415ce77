#include "ort_abi/stream.h"

#include <stdlib.h>

bool device_has_streams(const OrtEpDevice *d) {
    const OrtEpFactory *f = d->factory;
    return f && *d->memories->name && has_version(f->ort_version_supported, 23) &&
           f->IsStreamAware && f->IsStreamAware(f);
}

OrtStatus *stream_create(const OrtEpDevice *d, OrtEp *ep, const OrtKeyValuePairs *options,
                         OrtSyncStream **out) {
    const OrtMemoryDevice *memory = ort_MemoryInfo_GetMemoryDevice(d->memories);
    OrtEpFactory *f = d->factory;
    OrtSyncStreamImpl *impl = NULL;
    *out = NULL;
    if (ep && ep->CreateSyncStreamForDevice)
        ORT_TRY(ep->CreateSyncStreamForDevice(ep, memory, &impl));
    else if (f->CreateSyncStreamForDevice)
        ORT_TRY(f->CreateSyncStreamForDevice(f, memory, options, &impl));
    if (!impl)
        return NULL;
    if (!(*out = malloc(sizeof **out))) {
        impl->Release(impl);
        return no_memory();
    }
    **out = (OrtSyncStream){impl, d->library};
    ep_library_retain(d->library);
    return NULL;
}

OrtStatus *stream_wait(OrtSyncStream *stream) {
    return stream && stream->impl->Flush ? stream->impl->Flush(stream->impl) : NULL;
}

OrtStatus *ort_CreateSyncStreamForEpDevice(const OrtEpDevice *d, const OrtKeyValuePairs *options,
                                           OrtSyncStream **out) {
    GIVEN(d && out);
    *out = NULL;
    if (device_has_streams(d))
        ORT_TRY(stream_create(d, NULL, options, out));
    return *out ? NULL : BAD_ARGUMENT("%s has no streams", d->name);
}

void ort_ReleaseSyncStream(OrtSyncStream *stream) {
    if (!stream)
        return;
    stream->impl->Release(stream->impl);
    ep_library_release(stream->library);
    free(stream);
}

void *ort_SyncStream_GetHandle(OrtSyncStream *stream) {
    return stream ? stream->impl->GetHandle(stream->impl) : NULL;
}

const OrtSyncStreamImpl *ort_SyncStream_GetImpl(const OrtSyncStream *stream) {
    return stream->impl;
}

/* No stream waits for another, so a plugin's arena never shares memory between two in flight. */

uint64_t ort_SyncStream_GetSyncId(const OrtSyncStream *stream) {
    (void)stream;
    return 0;
}

uint64_t ort_GetSyncIdForLastWaitOnSyncStream(const OrtSyncStream *producer,
                                              const OrtSyncStream *consumer) {
    (void)producer, (void)consumer;
    return 0;
}
