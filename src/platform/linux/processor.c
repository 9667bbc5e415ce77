#include "platform/processor.h"

#include "platform/linux/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

void os_describe_processor(processor *p) {
#ifdef __aarch64__
    p->dot_products = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
    enum { I8MM = 1 << 13 };
    p->byte_matrices = getauxval(AT_HWCAP2) & I8MM;
#endif
    long l2 = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    l2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    p->l2_bytes = l2 > 0 ? (size_t)l2 : 0;
}

/* Reads up to two numbers from the start of a file; the missing ones are -1. */
static void read_numbers(const char *folder, const char *name, long numbers[2]) {
    char path[PATH_MAX + 32], text[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        if (read(file, text, sizeof text - 1) < 0)
            text[0] = 0;
        close(file);
    }
    char *at = text;
    for (int i = 0; i < 2; i++) {
        char *start = at;
        long number = strtol(start, &at, 10);
        numbers[i] = at == start ? -1 : number;
    }
}

/* 0 stands for no limit. */
static int tighter(int a, int b) {
    return !a || (b && b < a) ? b : a;
}

static int folder_quota(const char *folder) {
    long limit[2], period[2];
    read_numbers(folder, "cpu.max", limit);
    if (limit[0] < 0) {
        read_numbers(folder, "cpu.cfs_quota_us", limit);
        read_numbers(folder, "cpu.cfs_period_us", period);
        limit[1] = period[0];
    }
    if (limit[0] <= 0 || limit[1] <= 0)
        return 0;
    long whole = limit[0] / limit[1];
    return whole < 1 ? 1 : whole > INT_MAX ? INT_MAX : (int)whole;
}

/* A quota on any ancestor applies too, and a container sees its own group at the mount's top. */
static int group_quota(const char *root, const char *mount, char *group) {
    for (int quota = 0;;) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s%s%s", root, mount, group);
        quota = tighter(quota, folder_quota(folder));
        char *slash = strrchr(group, '/');
        if (!slash)
            return quota;
        *slash = 0;
    }
}

int os_cgroup_quota(const char *membership, const char *root) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return 0;
    int quota = 0;
    for (char line[1024]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = 0;
        char *group = strstr(line, ":/");
        if (!group)
            continue;
        if (strncmp(line, "0::", 3) == 0)
            quota = tighter(quota, group_quota(root, "", group + 1));
        else if (strstr(line, ":cpu:") || strstr(line, ":cpu,") || strstr(line, ",cpu:"))
            quota = tighter(quota, group_quota(root, "/cpu", group + 1));
    }
    fclose(file);
    return quota;
}

/* Two hardware threads of one core share its multipliers, so they count once. */
static int count_cores(const cpu_set_t *allowed) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, allowed))
            continue;
        char folder[64];
        long siblings[2];
        snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%zu/topology", cpu);
        read_numbers(folder, "thread_siblings_list", siblings);
        CPU_SET(siblings[0] >= 0 ? (size_t)siblings[0] : cpu, &cores);
    }
    return CPU_COUNT(&cores);
}

int os_usable_cores(void) {
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                : count_cores(&allowed);
    return tighter(cores > 1 ? (int)cores : 1,
                   os_cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}
