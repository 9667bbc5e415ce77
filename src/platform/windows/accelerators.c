#include "platform/accelerators.h"

#include "platform/windows/system.h"

#include <cfgmgr32.h>
#include <stdlib.h>
#include <wchar.h>

/* The setup classes Display and ComputeAccelerator. */
static const wchar_t *const CLASSES[] = {[OS_GPU] = L"{4d36e968-e325-11ce-bfc1-08002be10318}",
                                         [OS_NPU] = L"{f01a9d53-3ff6-48d2-9f97-c8a7004be10c}"};

static uint32_t from_letters(const wchar_t *letters) {
    uint32_t id = 0;
    for (int i = 0; i < 4; i++)
        id |= (uint32_t)(letters[i] & 0xff) << 8 * i;
    return id;
}

/* From PCI\VEN_8086&DEV_643E, or from ACPI\QCOM0D0A, whose letters are the numbers' bytes. */
static os_accelerator identify(const wchar_t *instance) {
    const wchar_t *vendor = wcsstr(instance, L"PCI\\VEN_"), *device = wcsstr(instance, L"&DEV_");
    if (vendor && device)
        return (os_accelerator){wcstoul(vendor + 8, NULL, 16), wcstoul(device + 5, NULL, 16)};
    if (wcsncmp(instance, L"ACPI\\", 5) == 0 && wcslen(instance) >= 13)
        return (os_accelerator){from_letters(instance + 5), from_letters(instance + 9)};
    return (os_accelerator){0};
}

size_t os_list_accelerators(os_accelerator_kind kind, os_accelerator *found, size_t room) {
    const ULONG flags = CM_GETIDLIST_FILTER_CLASS | CM_GETIDLIST_FILTER_PRESENT;
    ULONG length = 0;
    size_t count = 0;
    if (CM_Get_Device_ID_List_SizeW(&length, CLASSES[kind], flags) != CR_SUCCESS)
        return 0;
    wchar_t *list = calloc(length + 2, sizeof *list);
    if (list && CM_Get_Device_ID_ListW(CLASSES[kind], list, length, flags) == CR_SUCCESS)
        for (const wchar_t *at = list; *at && count < room; at += wcslen(at) + 1)
            count += (found[count] = identify(at)).vendor_id != 0;
    free(list);
    return count;
}
