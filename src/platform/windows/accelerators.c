#include "platform/accelerators.h"

#include "platform/windows/system.h"

#include <cfgmgr32.h>
#include <dxgi.h>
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

/* Cards of one model are paired with their adapters in order. */
static void describe_adapter(const DXGI_ADAPTER_DESC *d, UINT number, os_accelerator *gpus,
                             size_t count) {
    for (os_accelerator *a = gpus; a < gpus + count; a++) {
        if (a->number || a->vendor_id != d->VendorId || a->device_id != d->DeviceId)
            continue;
        a->number = number + 1;
        a->luid = (uint64_t)(uint32_t)d->AdapterLuid.HighPart << 32 | d->AdapterLuid.LowPart;
        a->memory_bytes = d->DedicatedVideoMemory;
        WideCharToMultiByte(CP_UTF8, 0, d->Description, -1, a->description,
                            sizeof a->description - 1, NULL, NULL);
        return;
    }
}

/* DXGI is loaded only here, so that a program without plugins never pays for it. */
static void describe_gpus(os_accelerator *gpus, size_t count) {
    typedef HRESULT WINAPI creator(REFIID, void **);
    static const GUID FACTORY = {
        0x770aae78, 0xf26f, 0x4dba, {0xa8, 0x29, 0x25, 0x3c, 0x83, 0xd1, 0xb3, 0x87}};
    HMODULE dxgi = LoadLibraryExW(L"dxgi.dll", NULL, LOAD_LIBRARY_SEARCH_SYSTEM32);
    creator *create =
        dxgi ? (creator *)(void (*)(void))GetProcAddress(dxgi, "CreateDXGIFactory1") : NULL;
    IDXGIFactory1 *factory = NULL;
    if (!create || FAILED(create(&FACTORY, (void **)&factory)))
        return;
    IDXGIAdapter *adapter;
    for (UINT i = 0; SUCCEEDED(factory->lpVtbl->EnumAdapters(factory, i, &adapter)); i++) {
        DXGI_ADAPTER_DESC d;
        if (SUCCEEDED(adapter->lpVtbl->GetDesc(adapter, &d)))
            describe_adapter(&d, i, gpus, count);
        adapter->lpVtbl->Release(adapter);
    }
    factory->lpVtbl->Release(factory);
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
    if (kind == OS_GPU && count)
        describe_gpus(found, count);
    return count;
}
