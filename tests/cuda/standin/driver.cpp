#include "standin.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <dlfcn.h>
#include <fstream>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

struct CUctx_st {
    int users, objects;
};

namespace {

enum { MOST_DEVICES = 4, PAGE = 4096 };

struct queue {
    std::deque<std::function<void()>> waiting;
    uint64_t done = 0;
    uint64_t end() const {
        return done + waiting.size();
    }
};

struct allocation {
    size_t size;
    bool is_pinned;
    int device;
    char *pages;
    size_t page_bytes;
};

/* Never destroyed, so that nothing depends on the order of exit. */
struct state {
    std::recursive_mutex lock;
    std::map<std::string, long> counts;
    std::map<uintptr_t, allocation> memory;
    std::set<const void *> handles;
    CUctx_st contexts[MOST_DEVICES] = {};
    CUstream legacy[MOST_DEVICES] = {};
    long calls_to_failure = 0;
    std::set<CUstream> streams;
    std::map<CUfunction, unsigned> shared_limits;
    pid_t initialiser = 0;
    bool statics_are_gone = false;
} &all = *new state;

thread_local CUcontext pushed[16];
thread_local int depth, captures;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

template <typename T> T *keep(T *handle) {
    all.handles.insert(handle);
    return handle;
}

template <typename T> T &use(T *handle) {
    REQUIRE(all.handles.count(handle) && handle->device == current_device());
    return *handle;
}

template <typename T> CUresult drop(T *handle) {
    all.handles.erase(&use(handle));
    delete handle;
    return CUDA_SUCCESS;
}

const allocation *allocation_of(const void *data, size_t size) {
    auto after = all.memory.upper_bound((uintptr_t)data);
    if (after == all.memory.begin())
        return nullptr;
    --after;
    return (uintptr_t)data + size <= after->first + after->second.size ? &after->second : nullptr;
}

void protect_device_memory(int access) {
    for (auto &[start, a] : all.memory)
        if (!a.is_pinned)
            mprotect(a.pages + PAGE, a.page_bytes - 2 * PAGE, access);
}

void advance(queue &q, uint64_t to) {
    while (q.done < to) {
        q.waiting.front()();
        q.waiting.pop_front();
        q.done++;
    }
}

CUresult wait_for(queue &q, uint64_t to) {
    REQUIRE(!captures);
    all.counts["waits"]++;
    protect_device_memory(PROT_READ | PROT_WRITE);
    advance(q, to);
    protect_device_memory(PROT_NONE);
    return CUDA_SUCCESS;
}

} // namespace

struct CUstream_st : owned {
    std::shared_ptr<queue> work = std::make_shared<queue>();
    CUgraph captured = nullptr;
    CUstreamCaptureMode mode;
    std::thread::id capturer;
    bool is_spoilt;
};
struct CUevent_st : owned {
    std::shared_ptr<queue> work;
    uint64_t position;
};
struct CUmod_st : owned {};
struct CUgraph_st : owned {
    std::vector<std::function<void()>> nodes;
    size_t edges = 0;
    std::set<size_t> kernels;
};
struct CUgraphExec_st : CUgraph_st {
    CUgraph source;
};

/* ---- For the other stand-ins ---- */

void broken_rule(const char *where, const char *rule) {
    fprintf(stderr, "stand-in: %s requires %s\n", where, rule);
    abort();
}

long setting(const char *name, long fallback) {
    const char *text = getenv(name);
    return text ? atol(text) : fallback;
}

entry::entry(const char *name) : guard(all.lock) {
    all.counts[name]++;
}

static bool is_forked() {
    return all.initialiser && all.initialiser != getpid();
}

library_entry::library_entry(const char *name) : entry(name) {
    if (is_forked() || all.statics_are_gone)
        broken_rule(name, is_forked() ? "the process that opened it" : "its library's statics");
}

library_static::~library_static() {
    all.statics_are_gone = true;
}

bool entry::fails() const {
    return all.calls_to_failure && !--all.calls_to_failure;
}

int current_device() {
    REQUIRE(depth > 0 && pushed[depth - 1]->users > 0);
    return (int)(pushed[depth - 1] - all.contexts);
}

owned::owned() : device(current_device()) {
    all.contexts[device].objects++;
}

owned::~owned() {
    all.contexts[device].objects--;
}

static CUstream_st &stream_of(CUstream stream) {
    if (stream && stream != CU_STREAM_LEGACY)
        return use(stream);
    CUstream &legacy = all.legacy[current_device()];
    if (!legacy) {
        all.streams.insert(legacy = new CUstream_st);
        all.contexts[legacy->device].objects--;
    }
    return *legacy;
}

bool is_capturing(CUstream stream) {
    return stream_of(stream).captured;
}

CUresult enqueue(CUstream stream, std::function<void()> work) {
    CUstream_st &s = stream_of(stream);
    /* Work that goes elsewhere during a capture would be missing from the graph. */
    REQUIRE(!captures || s.captured);
    if (s.captured && s.is_spoilt)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (s.captured)
        s.captured->nodes.push_back(std::move(work));
    else
        s.work->waiting.push_back(std::move(work));
    return CUDA_SUCCESS;
}

bool is_device_memory(const void *data, size_t size) {
    const allocation *a = allocation_of(data, size);
    return a && !a->is_pinned && a->device == current_device();
}

bool is_mapped(const void *data) {
    return allocation_of(data, 1);
}

void *real_function(const char *variable, const char *name) {
    const char *path = getenv(variable);
    if (!path)
        return nullptr;
    /* In a namespace of its own, where the libraries that it opens are not the stand-ins. */
    static std::map<std::string, void *> opened;
    void *&library = opened[path];
    if (!library)
        library = dlmopen(LM_ID_NEWLM, path, RTLD_NOW | RTLD_LOCAL);
    REQUIRE(library);
    /* That namespace has its own libc, whose `environ` would dangle after a setenv in ours. */
    *(char ***)dlsym(library, "environ") = environ;
    return dlsym(library, name);
}

const char *described_device() {
    return getenv("STANDIN_DNN_DEVICE");
}

/* ---- For tests ---- */

/* The process's anonymous memory that is resident, less what stands for the device's. */
extern "C" long standin_host_bytes() {
    entry here(__func__);
    long resident = 0, shared = 0;
    std::ifstream("/proc/self/statm") >> resident >> resident >> shared;
    long bytes = (resident - shared) * PAGE;
    for (auto &[start, a] : all.memory)
        bytes -= a.is_pinned ? 0 : (long)a.size;
    return bytes;
}

/* Calls of a function, or "waits", "pageable copies", "contexts", "allocations", "depth",
 * "strict captures" or "conflicts", which are calls that were refused because of a capture. */
extern "C" long standin_count(const char *name) {
    entry here(__func__);
    all.counts["contexts"] = 0;
    for (const CUctx_st &context : all.contexts)
        all.counts["contexts"] += context.users;
    all.counts["allocations"] = (long)all.memory.size();
    all.counts["depth"] = depth;
    return all.counts[name];
}

/* Makes the given call from now on fail, among those that can. Gives what was left of the last. */
extern "C" long standin_fail_after(long calls) {
    entry here(__func__);
    std::swap(calls, all.calls_to_failure);
    return calls;
}

__attribute__((destructor)) static void check_exit() {
    REQUIRE(!setting("STANDIN_CHECK_EXIT", 0) || !standin_count("contexts"));
}

/* ---- What a capture forbids. A call that is refused spoils the capture. ---- */

template <typename F> static bool conflicts(F forbids) {
    bool found = false;
    for (CUstream s : all.streams)
        if (s->captured && forbids(*s))
            found = s->is_spoilt = true;
    all.counts["conflicts"] += found;
    return found;
}

/* For what cuda.h calls potentially unsafe. */
static bool is_prohibited() {
    return capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED && conflicts([](const CUstream_st &s) {
               if (s.capturer == std::this_thread::get_id())
                   return s.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
               return s.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && capture_mode == s.mode;
           });
}

/* In every mode. */
static bool device_is_capturing() {
    return conflicts([](const CUstream_st &s) { return s.device == current_device(); });
}

#define UNSAFE                                                                                     \
    if (is_prohibited())                                                                           \
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
#define ENTER                                                                                      \
    entry here(__func__);                                                                          \
    if (is_forked())                                                                               \
    return CUDA_ERROR_NOT_INITIALIZED
#define ENTER_OR(error)                                                                            \
    ENTER;                                                                                         \
    if (here.fails())                                                                              \
    return error

/* ---- Devices and contexts ---- */

CUresult cuDriverGetVersion(int *version) {
    *version = (int)setting("STANDIN_VERSION", CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    *text =
        error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : "a made-up error";
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    REQUIRE(flags == 0);
    all.initialiser = getpid();
    return setting("STANDIN_DEVICES", 1) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    *count = (int)setting("STANDIN_DEVICES", 1);
    REQUIRE(all.initialiser && *count <= MOST_DEVICES);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    REQUIRE(ordinal >= 0 && ordinal < setting("STANDIN_DEVICES", 1));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    snprintf(name, (size_t)length, "Stand-in %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *name, int length, CUdevice device) {
    snprintf(name, (size_t)length, "0000:0%d:00.0", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *number, CUdevice_attribute name, CUdevice) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    std::map<CUdevice_attribute, long> known = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, setting("STANDIN_MULTIPROCESSORS", 132)},
        {CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 2}};
    *number = (int)known[name];
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) {
    *bytes = (size_t)setting("STANDIN_DEVICE_BYTES", 1L << 32);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER_OR(CUDA_ERROR_OUT_OF_MEMORY);
    *context = &all.contexts[device];
    (*context)->users++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    ENTER;
    CUctx_st &context = all.contexts[device];
    REQUIRE(context.users > 0 && (--context.users || context.objects == 0));
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    ENTER;
    REQUIRE(context && context->users > 0 && depth < 16);
    pushed[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    ENTER;
    REQUIRE(depth > 0);
    *context = pushed[--depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    if (device_is_capturing())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    for (CUstream s : all.streams)
        if (s->device == current_device())
            wait_for(*s->work, s->work->end());
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    ENTER;
    std::swap(*mode, capture_mode);
    return CUDA_SUCCESS;
}

/* ---- Memory ---- */

static CUresult allocate(size_t size, bool is_pinned, void **data) {
    UNSAFE;
    REQUIRE(size > 0 && !captures);
    size_t held = size, rounded = (size + 255) / 256 * 256;
    for (auto &[start, other] : all.memory)
        held += other.is_pinned == is_pinned ? other.size : 0;
    if (held >
        (size_t)setting(is_pinned ? "STANDIN_PINNED_BYTES" : "STANDIN_DEVICE_BYTES", 1L << 32))
        return CUDA_ERROR_OUT_OF_MEMORY;
    allocation a = {size, is_pinned, current_device(), nullptr,
                    (size + 3 * PAGE - 1) / PAGE * PAGE};
    a.pages = (char *)mmap(nullptr, a.page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(a.pages != MAP_FAILED);
    mprotect(a.pages + PAGE, a.page_bytes - 2 * PAGE, PROT_READ | PROT_WRITE);
    *data = memset(a.pages + a.page_bytes - PAGE - rounded, 0xff, rounded);
    all.memory[(uintptr_t)*data] = a;
    all.contexts[a.device].objects++;
    protect_device_memory(PROT_NONE);
    return CUDA_SUCCESS;
}

/* Unlike the driver, it does not wait first: work that still needs the memory then crashes. */
static CUresult release(uintptr_t start, bool is_pinned) {
    UNSAFE;
    auto found = all.memory.find(start);
    REQUIRE(found != all.memory.end() && found->second.is_pinned == is_pinned && !captures);
    REQUIRE(found->second.device == current_device());
    all.contexts[found->second.device].objects--;
    munmap(found->second.pages, found->second.page_bytes);
    all.memory.erase(found);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    ENTER_OR(CUDA_ERROR_OUT_OF_MEMORY);
    void *data = nullptr;
    CUresult result = allocate(size, false, &data);
    *address = (uintptr_t)data;
    return result;
}

CUresult cuMemHostAlloc(void **data, size_t size, unsigned) {
    ENTER_OR(CUDA_ERROR_OUT_OF_MEMORY);
    return allocate(size, true, data);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *data, unsigned flags) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    REQUIRE(flags == 0 && allocation_of(data, 1) && allocation_of(data, 1)->is_pinned);
    *address = (uintptr_t)data;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER;
    return release(address, false);
}

CUresult cuMemFreeHost(void *data) {
    ENTER;
    return release((uintptr_t)data, true);
}

static bool is_pageable(const void *data, size_t size, CUstream stream) {
    const allocation *a = allocation_of(data, size);
    REQUIRE(a ? a->is_pinned : !is_capturing(stream));
    all.counts["pageable copies"] += !a;
    return !a;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    REQUIRE(is_device_memory((void *)to, size));
    is_pageable(from, size, stream);
    return enqueue(stream, [=] { memcpy((void *)to, from, size); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    REQUIRE(is_device_memory((void *)from, size));
    CUresult result = enqueue(stream, [=] { memcpy(to, (void *)from, size); });
    queue &q = *stream_of(stream).work;
    return is_pageable(to, size, stream) ? wait_for(q, q.end()) : result;
}

static std::function<void()> copy_within(CUdeviceptr to, CUdeviceptr from, size_t size) {
    REQUIRE(is_device_memory((void *)to, size) && is_device_memory((void *)from, size));
    REQUIRE(to + size <= from || from + size <= to);
    return [=] { memcpy((void *)to, (void *)from, size); };
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    return enqueue(stream, copy_within(to, from, size));
}

/* ---- Streams and events ---- */

CUresult cuStreamCreate(CUstream *stream, unsigned) {
    ENTER_OR(CUDA_ERROR_OUT_OF_MEMORY);
    all.streams.insert(*stream = keep(new CUstream_st));
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    ENTER;
    REQUIRE(!use(stream).captured);
    all.streams.erase(stream);
    return drop(stream);
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    *context = &all.contexts[(all.handles.count(stream) ? *stream : stream_of(stream)).device];
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER;
    UNSAFE;
    REQUIRE(!is_capturing(stream));
    queue &q = *stream_of(stream).work;
    return wait_for(q, q.end());
}

CUresult cuEventCreate(CUevent *event, unsigned) {
    ENTER_OR(CUDA_ERROR_OUT_OF_MEMORY);
    *event = keep(new CUevent_st);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    ENTER;
    return drop(event);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    REQUIRE(!is_capturing(stream));
    use(event).work = stream_of(stream).work;
    event->position = event->work->end();
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    UNSAFE;
    REQUIRE(use(event).work);
    return event->work->done >= event->position ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    UNSAFE;
    REQUIRE(use(event).work);
    return wait_for(*event->work, event->position);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    REQUIRE(use(event).work && flags == 0 && !is_capturing(stream));
    return enqueue(stream, [q = event->work, to = event->position] { advance(*q, to); });
}

/* ---- Kernels and graphs ---- */

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER_OR(CUDA_ERROR_NO_BINARY_FOR_GPU);
    UNSAFE;
    const uint32_t FAT_BINARY = 0xba55ed50;
    REQUIRE((uintptr_t)image % 8 == 0 && *(const uint32_t *)image == FAT_BINARY && !captures);
    *module = keep(new CUmod_st);
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    ENTER;
    UNSAFE;
    return drop(module);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER;
    use(module);
    *function = (CUfunction)find_kernel(name);
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncGetAttribute(int *number, CUfunction_attribute name, CUfunction function) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    REQUIRE(function && name == CU_FUNC_ATTRIBUTE_PTX_VERSION);
    *number = (int)setting("STANDIN_PTX", 90);
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute name, int number) {
    ENTER;
    REQUIRE(function && name == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    all.shared_limits[function] = (unsigned)number;
    return CUDA_SUCCESS;
}

static std::function<void()> kernel_work(const CUDA_KERNEL_NODE_PARAMS &p) {
    const kernel *k = (const kernel *)p.func;
    unsigned blocks = p.gridDimX, threads = p.blockDimX, bytes = p.sharedMemBytes;
    REQUIRE(k && k->args_size <= 4096 && !p.extra && !p.kern && !p.ctx);
    REQUIRE(bytes <= 48 << 10 || bytes <= all.shared_limits[p.func]);
    REQUIRE(blocks > 0 && blocks <= INT32_MAX);
    REQUIRE(p.gridDimY * p.gridDimZ * p.blockDimY * p.blockDimZ == 1);
    std::vector<char> args((char *)p.kernelParams[0], (char *)p.kernelParams[0] + k->args_size);
    all.counts[k->name]++;
    if (described_device())
        return [] {};
    return [=] { run_grid(*k, args.data(), blocks, threads, bytes); };
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    ENTER_OR(CUDA_ERROR_OUT_OF_MEMORY);
    REQUIRE(flags == 0);
    *graph = keep(new CUgraph_st);
    return CUDA_SUCCESS;
}

/* Steps share scratch memory, so each must follow the one before. A node is its number, from 1. */
static CUresult add_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *before, size_t count,
                         std::function<void()> work) {
    size_t latest = use(graph).nodes.size();
    REQUIRE(!count || (count == 1 && latest && (size_t)*before == latest));
    graph->edges += count;
    graph->nodes.push_back(std::move(work));
    *node = (CUgraphNode)(latest + 1);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *before,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *p) {
    ENTER_OR(CUDA_ERROR_OUT_OF_MEMORY);
    use(graph).kernels.insert(graph->nodes.size() + 1);
    return add_node(node, graph, before, count, kernel_work(*p));
}

/* Only kernels that can wait for the one before may start early. */
static void note_early_start() {
    REQUIRE(setting("STANDIN_PTX", 90) >= 90);
    all.counts["early starts"]++;
}

#if CUDA_VERSION >= 12030
CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                   const CUgraphEdgeData *how, size_t count) {
    ENTER_OR(CUDA_ERROR_OUT_OF_MEMORY);
    REQUIRE(count == 1 && (size_t)*to == use(graph).nodes.size() &&
            (size_t)*from + 1 == (size_t)*to);
    REQUIRE(how->type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
    REQUIRE(graph->kernels.count((size_t)*from) && graph->kernels.count((size_t)*to));
    note_early_start();
    graph->edges++;
    return CUDA_SUCCESS;
}
#endif

CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction function, void **parameters,
                          void **extra) {
    ENTER_OR(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    for (unsigned i = 0; i < c->numAttrs; i++) {
        REQUIRE(c->attrs[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
        note_early_start();
    }
    return enqueue(c->hStream,
                   kernel_work({function, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX,
                                c->blockDimY, c->blockDimZ, c->sharedMemBytes, parameters, extra}));
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec ready, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *p) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    REQUIRE(use(use(ready).source).kernels.count((size_t)node));
    ready->nodes[(size_t)node - 1] = kernel_work(*p);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *state) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    *state = is_capturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    REQUIRE(!use(stream).captured);
    stream->captured = keep(new CUgraph_st);
    stream->mode = mode;
    stream->capturer = std::this_thread::get_id();
    stream->is_spoilt = false;
    captures++;
    all.counts["strict captures"] += mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    if (setting("STANDIN_NEIGHBOUR_WAITS", 0))
        device_is_capturing();
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    ENTER;
    REQUIRE(use(stream).captured && captures-- > 0);
    *graph = stream->captured;
    stream->captured = nullptr;
    if (!stream->is_spoilt)
        return CUDA_SUCCESS;
    drop(*graph);
    *graph = nullptr;
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphInstantiate(CUgraphExec *ready, CUgraph graph, unsigned long long) {
    ENTER_OR(CUDA_ERROR_OUT_OF_MEMORY);
    REQUIRE(use(graph).kernels.empty() || graph->edges + 1 == graph->nodes.size());
    *ready = keep(new CUgraphExec_st);
    (*ready)->nodes = use(graph).nodes;
    (*ready)->source = graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
    ENTER_OR(CUDA_ERROR_UNKNOWN);
    for (const auto &work : use(ready).nodes)
        enqueue(stream, work);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    ENTER;
    return drop(graph);
}

CUresult cuGraphExecDestroy(CUgraphExec ready) {
    ENTER;
    return drop(ready);
}
