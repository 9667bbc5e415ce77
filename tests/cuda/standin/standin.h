/* Stand-ins for NVIDIA's driver, cuBLASLt and cuDNN, which compute on the host. They abort on a
 * call that breaks a documented rule.
 *
 * Queued work runs as late as the rules allow: when something waits for it. So a missing wait gives
 * a wrong result. Device memory starts as NaNs, ends at a guard page, and is closed to the host.
 *
 * These variables are read at each use:
 *   STANDIN_VERSION, STANDIN_DEVICES, STANDIN_PTX   what the driver says it has
 *   STANDIN_MULTIPROCESSORS                         likewise
 *   STANDIN_DEVICE_BYTES, STANDIN_PINNED_BYTES      limits on memory
 *   STANDIN_NEIGHBOUR_WAITS                         1: another thread waits for the device during
 *                                                   every capture
 *   STANDIN_FUSES                                   0: the libraries have no fused engines
 *   STANDIN_ENGINES                                 0: cuDNN has no engines at all
 *   STANDIN_REAL_BLAS, STANDIN_REAL_DNN             a real library, which checks descriptors too
 *   STANDIN_DNN_DEVICE                              a GPU in cuDNN's JSON. The real cuDNN then
 *                                                   plans for it, and nothing is computed
 *   STANDIN_CHECK_EXIT                              1: no context may be held at exit */
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

[[noreturn]] void broken_rule(const char *where, const char *rule);
#define REQUIRE(rule) ((rule) ? (void)0 : broken_rule(__func__, #rule))

long setting(const char *name, long fallback);
/* STANDIN_DNN_DEVICE, or null. */
const char *described_device();

/* Every entry point holds one of these. It counts the call, by the function's name. */
struct entry {
    explicit entry(const char *name);
    /* Whether this is the call that standin_fail_after chose. */
    bool fails() const;
    std::lock_guard<std::recursive_mutex> guard;
};

/* That of a library, which cannot be called in a forked child or after its statics are gone. */
struct library_entry : entry {
    explicit library_entry(const char *name);
};

/* A library makes its statics when they are first needed, and exit destroys the newest first. */
struct library_static {
    ~library_static();
};

/* Objects are counted by device, and all must be gone when its context is. */
struct owned {
    owned();
    ~owned();
    owned(const owned &) = delete;
    int device;
};

/* The device of the current context, which must exist. */
int current_device();
bool is_capturing(CUstream stream);
CUresult enqueue(CUstream stream, std::function<void()> work);
bool is_device_memory(const void *data, size_t size);
bool is_mapped(const void *data);
/* A function of the real library that `variable` names, or null. */
void *real_function(const char *variable, const char *name);
#define REAL(variable, name) ((decltype(&name))real_function(variable, #name))

/* ---- kernels.cpp ---- */

struct kernel {
    const char *name;
    size_t args_size;
    void (*run)(const void *args);
};

const kernel *find_kernel(const char *name);
void run_grid(const kernel &k, const void *args, unsigned blocks, unsigned threads,
              unsigned shared_bytes);

/* The numbers are linnet_type's. */
enum element_type { FLOAT = 1, HALF = 10, BFLOAT = 16 };
float read_element(const void *data, element_type type, int64_t at);
void write_element(void *data, element_type type, int64_t at, float x);
float as_tf32(float x);

inline size_t size_of(element_type type) {
    return type == FLOAT ? 4 : 2;
}

float dot(const float *a, const float *b, size_t count);
