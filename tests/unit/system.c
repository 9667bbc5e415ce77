#include "support.h"

#include "platform/files.h"
#include "platform/folders.h"
#include "platform/process.h"

#include <stdio.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>

#include <tlhelp32.h>
#endif

void set_variable(const char *name, const char *text) {
#ifdef _WIN32
    assert_int_equal(_putenv_s(name, text ? text : ""), 0);
#else
    assert_int_equal(text ? setenv(name, text, 1) : unsetenv(name), 0);
#endif
}

bool is_loaded(const char *library) {
    void *handle = os_library_open(library, OS_LIBRARY_IF_LOADED);
    os_library_close(handle);
    return handle;
}

strbuf make_scratch_folder(void) {
    strbuf path;
    do {
        path = (strbuf){0};
        strbuf_printf(&path, "模型 ü %d-%zu", os_process_id(), random_below(1000000));
    } while (os_path_exists(path.text));
    assert_true(os_make_folder(path.text, true));
    return path;
}

void remove_folder(const char *path) {
    os_names within = os_glob(path, "*");
    for (size_t i = 0; i < within.count; i++)
        if (!os_remove_file(within.at[i]))
            remove_folder(within.at[i]);
    os_free_names(&within);
#ifdef _WIN32
    char long_form[OS_PATH_MAX], *real = os_real_path(path);
    snprintf(long_form, sizeof long_form, "\\\\?\\%s", real);
    for (char *at = long_form; (at = strchr(at, '/'));)
        *at = '\\';
    wchar_t *wide = os_path_to_native(long_form);
    assert_true(RemoveDirectoryW(wide));
    free(wide);
    free(real);
#else
    assert_int_equal(remove(path), 0);
#endif
}

void cut_short(const char *file) {
    FILE *emptied = os_open_stream(file, "w");
    assert_true(emptied && fclose(emptied) == 0);
}

void barrier_init(barrier *b, size_t size) {
    *b = (barrier){.size = size};
    os_mutex_init(&b->lock);
    os_condition_init(&b->opened);
}

void barrier_wait(barrier *b) {
    os_mutex_lock(&b->lock);
    size_t full = round_up(++b->arrivals, b->size);
    if (b->arrivals == full)
        os_condition_broadcast(&b->opened);
    while (b->arrivals < full)
        os_condition_wait(&b->opened, &b->lock);
    os_mutex_unlock(&b->lock);
}

void barrier_destroy(barrier *b) {
    os_condition_destroy(&b->opened);
    os_mutex_destroy(&b->lock);
}

#ifdef _WIN32
static bool is_linnet_s(DWORD id) {
    typedef HRESULT WINAPI reader(HANDLE, wchar_t **);
    reader *read_name =
        (reader *)os_library_find(GetModuleHandleW(L"kernelbase.dll"), "GetThreadDescription");
    HANDLE thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, FALSE, id);
    wchar_t *name = NULL;
    bool is_ours = thread && SUCCEEDED(read_name(thread, &name)) && wcscmp(name, L"linnet") == 0;
    LocalFree(name);
    CloseHandle(thread);
    return is_ours;
}

size_t count_threads_with(const char *text) {
    HANDLE all = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 t = {sizeof t};
    size_t count = 0;
    for (BOOL more = Thread32First(all, &t); more; more = Thread32Next(all, &t))
        count += t.th32OwnerProcessID == GetCurrentProcessId() && is_linnet_s(t.th32ThreadID);
    CloseHandle(all);
    (void)text;
    return count;
}
#elif defined(__linux__)
size_t count_threads_with(const char *text) {
    os_names found = os_glob("/proc/self/task", "*/status");
    size_t count = 0;
    assert_true(found.count);
    for (size_t i = 0; i < found.count; i++) {
        char status[4096] = "";
        FILE *file = fopen(found.at[i], "r");
        if (!file)
            continue;
        count += fread(status, 1, sizeof status - 1, file) && strstr(status, "Name:\tlinnet\n") &&
                 strstr(status, text);
        fclose(file);
    }
    os_free_names(&found);
    return count;
}
#else
size_t count_threads_with(const char *text) {
    print_message("skipped: this system does not show threads' names%s\n", text);
    skip();
    return 0;
}
#endif

/* The kernel lists a thread for a moment after it was joined. */
void assert_threads_end(void) {
    for (int waits = 0; waits < 10000 && count_threads_with(""); waits++)
        os_sleep(1e-3);
    assert_int_equal(count_threads_with(""), 0);
}
