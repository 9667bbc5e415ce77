/* Stands in front of the plugin that COUNTED_PLUGIN names, and counts its copies to and from the
 * host, under whichever runtime loads it. */
#include <dlfcn.h>
#include <onnxruntime_c_api.h>

size_t counted_copies;

static void *plugin;
static const OrtEpApi *ep_api;
static OrtEpFactory real_factory;
static OrtDataTransferImpl real_transfer;

static bool is_on_host(const OrtValue *value) {
    return ep_api->MemoryDevice_GetDeviceType(ep_api->Value_GetMemoryDevice(value)) ==
           OrtMemoryInfoDeviceType_CPU;
}

static OrtStatus *copy(OrtDataTransferImpl *self, const OrtValue **from, OrtValue **to,
                       OrtSyncStream **streams, size_t count) {
    for (size_t i = 0; i < count; i++)
        counted_copies += is_on_host(from[i]) != is_on_host(to[i]);
    return real_transfer.CopyTensors(self, from, to, streams, count);
}

static OrtStatus *create_transfer(OrtEpFactory *self, OrtDataTransferImpl **out) {
    OrtStatus *status = real_factory.CreateDataTransfer(self, out);
    if (!status && (*out)->CopyTensors != copy) {
        real_transfer = **out;
        (*out)->CopyTensors = copy;
    }
    return status;
}

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t room, size_t *count) {
    ep_api = base->GetApi(ORT_API_VERSION)->GetEpApi();
    plugin = dlopen(getenv("COUNTED_PLUGIN"), RTLD_NOW);
    CreateEpApiFactoriesFn create = (CreateEpApiFactoriesFn)dlsym(plugin, "CreateEpFactories");
    OrtStatus *status = create(name, base, logger, factories, room, count);
    if (!status) {
        real_factory = **factories;
        (*factories)->CreateDataTransfer = create_transfer;
    }
    return status;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) {
    return ((ReleaseEpApiFactoryFn)dlsym(plugin, "ReleaseEpFactory"))(factory);
}
