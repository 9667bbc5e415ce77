/* Debian's loader refuses a driver that lacks any of these tables, though they may be empty. */
#include <stdint.h>

#define EMPTY(name)                                                                                \
    __attribute__((visibility("default"))) uint32_t name##ProcAddrTable(uint32_t, void *);         \
    uint32_t name##ProcAddrTable(uint32_t version, void *table) {                                  \
        (void)version, (void)table;                                                                \
        return 0;                                                                                  \
    }

EMPTY(zeGetEvent)
EMPTY(zeGetEventPool)
EMPTY(zeGetImage)
EMPTY(zeGetKernel)
EMPTY(zeGetModule)
EMPTY(zeGetModuleBuildLog)
EMPTY(zeGetPhysicalMem)
EMPTY(zeGetSampler)
EMPTY(zeGetVirtualMem)
EMPTY(zetGetCommandList)
EMPTY(zetGetContext)
EMPTY(zetGetDebug)
EMPTY(zetGetDevice)
EMPTY(zetGetKernel)
EMPTY(zetGetMetric)
EMPTY(zetGetMetricGroup)
EMPTY(zetGetMetricQuery)
EMPTY(zetGetMetricQueryPool)
EMPTY(zetGetMetricStreamer)
EMPTY(zetGetModule)
EMPTY(zetGetTracerExp)
EMPTY(zesGetDevice)
EMPTY(zesGetDiagnostics)
EMPTY(zesGetDriver)
EMPTY(zesGetEngine)
EMPTY(zesGetFabricPort)
EMPTY(zesGetFan)
EMPTY(zesGetFirmware)
EMPTY(zesGetFrequency)
EMPTY(zesGetLed)
EMPTY(zesGetMemory)
EMPTY(zesGetPerformanceFactor)
EMPTY(zesGetPower)
EMPTY(zesGetPsu)
EMPTY(zesGetRas)
EMPTY(zesGetScheduler)
EMPTY(zesGetStandby)
EMPTY(zesGetTemperature)
