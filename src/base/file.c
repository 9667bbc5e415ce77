#include "base/os.h"

#include "base/stop.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static linnet_status *from_errno(int error) {
    if (error == ENOENT || error == ENOTDIR)
        return status_new(LINNET_NOT_FOUND, "no such file");
    return status_new(error == ENOMEM ? LINNET_OUT_OF_MEMORY : LINNET_IO_ERROR,
                      "cannot read the file: %s", strerror(error));
}

enum { SECOND = 1000000000 };

static int64_t nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec);
}

static os_version version_of(const struct stat *about) {
    return (os_version){about->st_ino, (uint64_t)about->st_size, about->st_nlink,
                        nanoseconds(about->st_mtim), nanoseconds(about->st_ctim)};
}

static linnet_status *describe_file(os_file *file) {
    struct stat about;
    if (fstat(file->number, &about))
        return from_errno(errno);
    if (!S_ISREG(about.st_mode))
        return status_new(LINNET_IO_ERROR, "expected a file, but this is %s",
                          S_ISDIR(about.st_mode) ? "a folder" : "a pipe or a device");
    file->size = (size_t)about.st_size;
    file->version = version_of(&about);
    return NULL;
}

linnet_status *os_open_file(const char *path, os_file *file) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    *file = (os_file){open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (file->number < 0)
        return from_errno(errno);
    linnet_status *status = describe_file(file);
    if (status)
        os_close_file(file);
    return status;
}

void os_close_file(const os_file *file) {
    close(file->number);
}

linnet_status *os_real_path(const char *path, char **real) {
    *real = realpath(path, NULL);
    return *real ? NULL : from_errno(errno);
}

linnet_status *os_file_changed(void) {
    return status_new(LINNET_IO_ERROR, "the file has changed since it was opened");
}

linnet_status *os_read_at(const os_file *file, size_t offset, void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(file->number, (char *)data + done, size - done, (off_t)(offset + done));
        if (count == 0)
            return os_file_changed();
        if (count < 0 && errno != EINTR)
            return from_errno(errno);
        done += (size_t)max_int(count, 0);
    }
    return NULL;
}

/* A second change within one tick of the file system's clock would leave the times as they are. A
 * time that is further ahead than that comes from another machine's clock. */
static bool is_within_tick(int64_t changed) {
    enum { LONGEST_TICK = SECOND / 50, EXFAT_TICK = SECOND / 100 };
    int64_t grain = changed % SECOND == 0 ? 2 * SECOND : changed % EXFAT_TICK == 0 ? EXFAT_TICK : 0;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return changed >= nanoseconds(now) - grain && changed <= nanoseconds(now) + LONGEST_TICK;
}

linnet_status *os_await_writers(const os_file *file) {
    while (is_within_tick(file->version.changed)) {
        TRY(check_stop());
        nanosleep(&(struct timespec){0, SECOND / 2000}, NULL);
    }
    /* A write sets the times when it starts. This takes the lock that it holds until it ends. */
    lseek(file->number, 0, SEEK_DATA);
    return NULL;
}

linnet_status *os_check_unchanged(const os_file *file, const char *path) {
    struct stat about, named;
    if (fstat(file->number, &about))
        return from_errno(errno);
    os_version then = file->version, now = version_of(&about);
    if (now.inode != then.inode || now.size != then.size || now.modified != then.modified)
        return os_file_changed();
    /* A writer can put `modified` back, so a new `changed` needs another explanation. */
    return now.changed == then.changed || now.links != then.links || stat(path, &named) != 0 ||
                   named.st_ino != about.st_ino
               ? NULL
               : os_file_changed();
}

linnet_status *os_map_open_file(const os_file *file, void **data) {
    void *mapping =
        file->size ? mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, file->number, 0) : NULL;
    *data = mapping == MAP_FAILED ? NULL : mapping;
    return mapping == MAP_FAILED ? from_errno(errno) : NULL;
}

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

void *os_map_pages(size_t size) {
    size = round_up(size, page_size());
    size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *start =
        mmap(NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    if (!slack)
        return start;
    size_t lead = -(uintptr_t)start % HUGE_PAGE;
    os_unmap(start, lead);
    os_unmap(start + lead + size, slack - lead);
    madvise(start + lead, size, MADV_HUGEPAGE);
    return start + lead;
}

void os_unmap(void *data, size_t size) {
    if (size)
        munmap(data, size);
}

void os_evict(const void *data, size_t size) {
    size_t page = page_size(), lead = -(uintptr_t)data % page;
    if (size >= lead + page)
        madvise((char *)data + lead, (size - lead) / page * page, MADV_DONTNEED);
}

static void make_folders_of(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        mkdir(path, 0700);
        *slash = '/';
    }
}

static bool write_all(int file, const char *data, size_t size) {
    while (size) {
        ssize_t count = stop_due() ? 0 : write(file, data, min_size(size, HUGE_PAGE));
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return false;
        data += count;
        size -= (size_t)count;
    }
    return true;
}

/* A write past the host's limit would raise SIGXFSZ. */
static bool may_write(size_t size) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ||
           size <= limit.rlim_cur;
}

/* One name serves all writers, so one that is killed leaves nothing that the next does not reuse.
 */
static int claim_partial(const char *path) {
    struct stat opened, named;
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (file < 0)
        return -1;
    /* The last holder of the lock may have renamed it since. */
    if (flock(file, LOCK_EX | LOCK_NB) == 0 && fstat(file, &opened) == 0 &&
        stat(path, &named) == 0 && opened.st_ino == named.st_ino && ftruncate(file, 0) == 0)
        return file;
    close(file);
    return -1;
}

bool os_replace_with_pieces(const char *path, const os_piece *pieces, size_t count) {
    char partial[PATH_MAX];
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += pieces[i].size;
    if (!may_write(total) ||
        snprintf(partial, sizeof partial, "%s.part", path) >= (int)sizeof partial)
        return false;
    make_folders_of(partial);
    int file = claim_partial(partial);
    if (file < 0)
        return false;
    bool written = true;
    for (size_t i = 0; written && i < count; i++)
        written = write_all(file, pieces[i].data, pieces[i].size);
    written = written && rename(partial, path) == 0;
    if (!written)
        unlink(partial);
    close(file);
    return written;
}

bool os_replace_file(const char *path, const void *data, size_t size) {
    return os_replace_with_pieces(path, &(os_piece){data, size}, 1);
}

bool os_start_thread(pthread_t *thread, void *(*function)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, function, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_setname_np(*thread, "linnet");
    return started;
}

void os_send_away(pthread_t thread) {
    cpu_set_t allowed;
    int here = sched_getcpu();
    if (here < 0 || pthread_getaffinity_np(thread, sizeof allowed, &allowed))
        return;
    cpu_set_t others = allowed;
    CPU_CLR((size_t)here, &others);
    if (CPU_COUNT(&others) && pthread_setaffinity_np(thread, sizeof others, &others) == 0)
        pthread_setaffinity_np(thread, sizeof allowed, &allowed);
}

uint64_t os_memory_bytes(void) {
    return (uint64_t)max_int(sysconf(_SC_PHYS_PAGES), 0) * page_size();
}

double os_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

const char *os_variable(const char *name) {
    /* A set-user-ID program must not load libraries that its caller names. */
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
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
    return limit[0] > 0 && limit[1] > 0 ? (int)clamp_int(limit[0] / limit[1], 1, INT_MAX) : 0;
}

/* A quota on any ancestor binds too, and a container sees its own group at the mount's top. */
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
    return tighter((int)max_int(cores, 1), os_cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}
