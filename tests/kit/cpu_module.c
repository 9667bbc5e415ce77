/* The CPU provider as a loadable library over the kit, to show that it needs nothing else. */
#include "cpu/provider.h"
#include "kit/kit.h"

#ifdef ANOTHER_BUILD
/* It takes the place of the kit's, so the kit has only the public fields to work from. */
const char SOURCE_DIGEST[] = "another build";
#endif

static linnet_status *list_devices(linnet_provider *self, linnet_device_sink *add, void *context) {
    (void)self;
    return add(context, &(linnet_device){sizeof(linnet_device), .kind = LINNET_NPU,
                                         .vendor = "Linnet", .model = "The CPU, loaded"});
}

linnet_status *linnet_provider_create(const linnet_host *host, linnet_provider **provider) {
    TRY(kit_check_host(host));
    TRY(cpu_provider_create(provider));
    (*provider)->name = "loaded";
    (*provider)->kinds = LINNET_NPU;
    (*provider)->list_devices = list_devices;
    return NULL;
}
