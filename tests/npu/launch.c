/* Runs host.c's DLL on Windows. Usage: npu_host WAY [unload] */
#include "platform/libraries.h"

int main(int argc, char **argv) {
    void *host = os_library_open(HOST, 0);
    int (*run)(int, char **) = host ? (__typeof__(run))os_library_find(host, "host_main") : NULL;
    int status = run ? run(2, argv) : 1;
    if (argc > 2)
        os_library_close(host);
    return status;
}
