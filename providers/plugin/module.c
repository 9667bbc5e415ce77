/* The entry point of the module that Linnet loads to host a plugin. The module has no sessions and
 * no OrtEnv, so their slots in the tables that it gives to plugins are stubs. */
#include "kit/kit.h"
#include "plugin/library.h"

static void discard(void *context, OrtLoggingLevel level, const char *category, const char *id,
                    const char *location, const char *message) {
    (void)context, (void)level, (void)category, (void)id, (void)location, (void)message;
}

LINNET_EXPORT linnet_status *linnet_provider_wrap(const linnet_host *host, const char *path,
                                                  linnet_provider **out);

linnet_status *linnet_provider_wrap(const linnet_host *host, const char *path,
                                    linnet_provider **out) {
    TRY(kit_check_host(host));
    ep_library *library = NULL;
    TRY(to_engine(plugin_open(path, NULL, provider_name_of_file(path).text,
                              &(OrtLogger){discard, NULL, ORT_LOGGING_LEVEL_FATAL}, &library)));
    ((plugin_library *)library)->ignores_context = true;
    *out = &library->provider;
    return NULL;
}

/* Plugins may ask while they are being loaded, so this one has an answer: there are none. */
OrtStatus *ort_GetEnvConfigEntries(OrtKeyValuePairs **out) {
    GIVEN(out);
    return key_values_clone(NULL, out);
}
