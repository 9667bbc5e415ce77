#include "platform/threads.h"

#include "platform/libraries.h"
#include "platform/process.h"
#include "platform/windows/system.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { STACK_BYTES = 2 << 20, GROUP_BITS = 64, PATIENCE_MS = 50 };

typedef enum { NEW, RUNNING, DONE } thread_stage;

typedef struct {
    HANDLE handle;
    HMODULE own; /* so that this code is not unloaded under the thread */
    void *(*function)(void *);
    void *argument;
    atomic_int stage, users;
} thread_record;

#define RECORD_OF(thread) ((thread_record *)(thread).handle)
#define HANDLE_OF(thread) (RECORD_OF(thread)->handle)

static void release_record(thread_record *t) {
    if (!--t->users)
        free(t);
}

static void run_if_new(thread_record *t) {
    if (!atomic_compare_exchange_strong(&t->stage, &(int){NEW}, RUNNING))
        return;
    t->function(t->argument);
    t->stage = DONE;
}

static DWORD WINAPI begin_thread(void *context) {
    thread_record *t = context;
    HMODULE own = t->own;
    run_if_new(t);
    release_record(t);
    FreeLibraryAndExitThread(own, 0);
}

bool os_start_thread(os_thread *thread, void *(*function)(void *), void *argument) {
    thread_record *t = os_is_ending() ? NULL : malloc(sizeof *t);
    if (!t)
        return false;
    *t = (thread_record){NULL, windows_own_module(0), function, argument, NEW, 2};
    t->handle = CreateThread(NULL, STACK_BYTES, begin_thread, t,
                             STACK_SIZE_PARAM_IS_A_RESERVATION | CREATE_SUSPENDED, NULL);
    if (!t->handle) {
        FreeLibrary(t->own);
        free(t);
        return false;
    }
    thread->handle = (uintptr_t)t;
    os_name_thread(*thread, "linnet");
    ResumeThread(t->handle);
    return true;
}

/* A library's constructors and destructors hold the loader's lock, without which no thread can
 * begin or end. So it is enough that the function has run, on this thread if need be. */
void os_join_thread(os_thread thread) {
    thread_record *t = RECORD_OF(thread);
    while (WaitForSingleObject(t->handle, PATIENCE_MS) == WAIT_TIMEOUT) {
        run_if_new(t);
        if (t->stage == DONE)
            break;
    }
    os_detach_thread(thread);
}

void os_detach_thread(os_thread thread) {
    CloseHandle(HANDLE_OF(thread));
    release_record(RECORD_OF(thread));
}

/* A thread that is ended here is not unwound. */
void os_call_or_park(void (*function)(void *), void *argument) {
    function(argument);
}

bool os_is_current_thread(os_thread thread) {
    return GetThreadId(HANDLE_OF(thread)) == GetCurrentThreadId();
}

int os_thread_id(void) {
    return (int)GetCurrentThreadId();
}

void os_yield(void) {
    SwitchToThread();
}

/* Windows 10's first releases lack the call. */
void os_name_thread(os_thread thread, const char *name) {
    typedef HRESULT WINAPI describer(HANDLE, const wchar_t *);
    describer *describe =
        (describer *)os_library_find(GetModuleHandleW(L"kernelbase.dll"), "SetThreadDescription");
    wchar_t *wide = describe ? windows_wide(name) : NULL;
    if (wide)
        describe(HANDLE_OF(thread), wide);
    free(wide);
}

static void set_group(HANDLE thread, WORD group, KAFFINITY mask) {
    SetThreadGroupAffinity(thread, &(GROUP_AFFINITY){mask, group}, NULL);
}

/* Windows finds an idle processor by itself, but before Windows 11 only in the creator's group. */
void os_migrate_thread(os_thread thread) {
    static atomic_uint started;
    WORD groups = GetActiveProcessorGroupCount();
    DWORD_PTR own, all;
    if (groups < 2 || !GetProcessAffinityMask(GetCurrentProcess(), &own, &all) || own != all)
        return;
    WORD group = (WORD)(++started % groups);
    DWORD count = GetActiveProcessorCount(group);
    set_group(HANDLE_OF(thread), group,
              count < GROUP_BITS ? ((KAFFINITY)1 << count) - 1 : ~(KAFFINITY)0);
}

/* Processors are numbered through the groups. A thread has one group: that of its first. */
void os_pin_thread(const uint64_t *words, size_t bytes) {
    size_t number = 0;
    for (WORD group = 0; group < GetActiveProcessorGroupCount(); group++) {
        KAFFINITY mask = 0;
        for (DWORD bit = 0; bit < GetActiveProcessorCount(group) && number < 8 * bytes;
             bit++, number++)
            mask |= (KAFFINITY)(words[number / 64] >> number % 64 & 1) << bit;
        if (mask) {
            set_group(GetCurrentThread(), group, mask);
            return;
        }
    }
}
