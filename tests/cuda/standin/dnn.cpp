/* cuDNN's graph API, for convolution, sums, ReLU and attention. Its heuristic offers first the
 * engines that the provider must pass over. */
#include "dnn_planner.h"
#include "standin.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <cudnn.h>
#include <map>
#include <memory>
#include <set>

#define REAL_DNN(name) REAL("STANDIN_REAL_DNN", name)
#define IS(d, kind) ((d).type == CUDNN_BACKEND_##kind##_DESCRIPTOR)
#define PART(d, name) (d).parts.at(CUDNN_ATTR_##name)[0]
#define LIST(d, name) (d).numbers.at(CUDNN_ATTR_##name)
#define NUMBER(d, name) LIST(d, name)[0]

struct cudnnContext : owned {
    cudaStream_t stream = nullptr;
};

namespace {

enum engine { COMPILED, UNSTEADY, UNBUILDABLE, GREEDY, WINOGRAD, TENSOR_CORES, PLAIN, ENGINES };
enum { WORKSPACE = 3000 };

/* A descriptor copies the ones that it is given. Reals and addresses are kept as numbers too. */
struct descriptor {
    cudnnBackendDescriptorType_t type;
    std::map<int, std::vector<double>> numbers;
    std::map<int, std::vector<descriptor>> parts;
    bool is_final = false;
    engine chosen = PLAIN;
    cudnnBackendDescriptor_t real = nullptr;
};

template <typename T> std::vector<double> numbers_from(const void *items, int64_t count) {
    return std::vector<double>((const T *)items, (const T *)items + count);
}

typedef std::array<int64_t, 5> position; /* with a depth of 1 put into a shape of rank 4 */

struct tensor {
    position sizes, strides;
    element_type type;
    char *data;
    std::vector<float> *values; /* channels-last, whatever the strides */

    int64_t count() const {
        return sizes[0] * sizes[1] * sizes[2] * sizes[3] * sizes[4];
    }
    /* A size of 1 broadcasts. */
    float &operator[](const position &p) const {
        int64_t at = 0;
        for (int axis : {0, 2, 3, 4, 1})
            at = at * sizes[axis] + (sizes[axis] == 1 ? 0 : p[axis]);
        return (*values)[at];
    }
    int64_t offset(const position &p) const {
        return p[0] * strides[0] + p[1] * strides[1] + p[2] * strides[2] + p[3] * strides[3] +
               p[4] * strides[4];
    }
};

template <typename F> void for_each(const position &sizes, F visit) {
    for (position p = {}; p[0] < sizes[0];) {
        visit(p);
        for (int axis = 4; ++p[axis] == sizes[axis] && axis; axis--)
            p[axis] = 0;
    }
}

position widened(const std::vector<double> &list, int64_t filler, size_t first) {
    position p = {};
    bool lacks_depth = list.size() + first == 4;
    p[2] = filler;
    for (size_t i = first; i < list.size() + first; i++)
        p[i + (lacks_depth && i >= 2)] = (int64_t)list[i - first];
    return p;
}

/* One execution. */
struct computation {
    std::map<int64_t, char *> addresses;
    std::map<int64_t, std::vector<float>> values;
    float by_value;
    bool tf32, mixes_tiles;

    tensor view(const descriptor &d) {
        int64_t id = (int64_t)NUMBER(d, TENSOR_UNIQUE_ID), type = NUMBER(d, TENSOR_DATA_TYPE);
        return {widened(LIST(d, TENSOR_DIMENSIONS), 1, 0), widened(LIST(d, TENSOR_STRIDES), 0, 0),
                type == CUDNN_DATA_FLOAT  ? FLOAT
                : type == CUDNN_DATA_HALF ? HALF
                                          : BFLOAT,
                NUMBER(d, TENSOR_IS_VIRTUAL) ? nullptr : addresses.at(id), &values[id]};
    }
    tensor input(const descriptor &d, bool rounds = false) {
        tensor t = view(d);
        REQUIRE(t.data || !t.values->empty());
        t.values->resize(t.count());
        if (t.data)
            for_each(t.sizes, [&](const position &p) {
                float x = read_element(t.data, t.type, t.offset(p));
                t[p] = rounds ? as_tf32(x) : x;
            });
        return t;
    }
    template <typename F> void output(const descriptor &d, F compute) {
        tensor t = view(d);
        t.values->resize(t.count());
        for_each(t.sizes, [&](const position &p) {
            t[p] = compute(p);
            if (t.data)
                write_element(t.data, t.type, t.offset(p), t[p]);
        });
    }
    void convolve(const descriptor &operation);
    void apply(const descriptor &operation);
    void attend(const descriptor &operation);
};

void computation::convolve(const descriptor &operation) {
    const descriptor &how = PART(operation, OPERATION_CONVOLUTION_FORWARD_CONV_DESC),
                     &result = PART(operation, OPERATION_CONVOLUTION_FORWARD_Y);
    tensor x = input(PART(operation, OPERATION_CONVOLUTION_FORWARD_X), tf32),
           w = input(PART(operation, OPERATION_CONVOLUTION_FORWARD_W), tf32), y = view(result);
    position before = widened(LIST(how, CONVOLUTION_PRE_PADDINGS), 0, 2),
             after = widened(LIST(how, CONVOLUTION_POST_PADDINGS), 0, 2),
             stride = widened(LIST(how, CONVOLUTION_FILTER_STRIDES), 1, 2),
             dilation = widened(LIST(how, CONVOLUTION_DILATIONS), 1, 2);
    int64_t groups = x.sizes[1] / w.sizes[1];
    REQUIRE(NUMBER(how, CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION);
    REQUIRE(x.sizes[1] % w.sizes[1] == 0 && w.sizes[0] % groups == 0);
    REQUIRE(y.sizes[0] == x.sizes[0] && y.sizes[1] == w.sizes[0]);
    for (int i = 2; i < 5; i++)
        REQUIRE(y.sizes[i] == (x.sizes[i] + before[i] + after[i] - dilation[i] * (w.sizes[i] - 1) -
                               1) / stride[i] +
                                  1);
    auto direct = [&](const position &p) {
        float sum = 0;
        for_each({1, 1, w.sizes[2], w.sizes[3], w.sizes[4]}, [&](position tap) {
            position at = {p[0], p[1] / (w.sizes[0] / groups) * w.sizes[1]};
            for (int i = 2; i < 5; i++)
                if ((at[i] = p[i] * stride[i] - before[i] + tap[i] * dilation[i]) < 0 ||
                    at[i] >= x.sizes[i])
                    return;
            tap[0] = p[1];
            sum += dot(&x[at], &w[tap], w.sizes[1]);
        });
        return sum * (float)NUMBER(operation, OPERATION_CONVOLUTION_FORWARD_ALPHA);
    };
    /* Winograd's sums for two adjacent pixels cancel each other's inputs only if those are finite.
     */
    output(result, [&](const position &p) {
        position other = p;
        other[4] = std::min(p[4] ^ 1, y.sizes[4] - 1);
        return direct(p) + (mixes_tiles ? 0 * direct(other) : 0);
    });
}

void computation::apply(const descriptor &operation) {
    const descriptor &how = PART(operation, OPERATION_POINTWISE_PW_DESCRIPTOR),
                     &result = PART(operation, OPERATION_POINTWISE_YDESC);
    tensor x = input(PART(operation, OPERATION_POINTWISE_XDESC));
    if (NUMBER(how, POINTWISE_MODE) == CUDNN_POINTWISE_ADD) {
        tensor b = input(PART(operation, OPERATION_POINTWISE_BDESC));
        return output(result, [&](const position &p) { return x[p] + b[p]; });
    }
    REQUIRE(NUMBER(how, POINTWISE_MODE) == CUDNN_POINTWISE_RELU_FWD);
    float low = NUMBER(how, POINTWISE_RELU_LOWER_CLIP),
          high = NUMBER(how, POINTWISE_RELU_UPPER_CLIP);
    output(result, [&](const position &p) { return fminf(fmaxf(x[p], low), high); });
}

/* Each tensor is [batch, head, position, width]. */
void computation::attend(const descriptor &operation) {
    tensor q = input(PART(operation, OPERATION_SDPA_FWD_QDESC)),
           k = input(PART(operation, OPERATION_SDPA_FWD_KDESC)),
           v = input(PART(operation, OPERATION_SDPA_FWD_VDESC));
    REQUIRE(q.type != FLOAT && q.sizes[4] == k.sizes[4] && k.sizes[3] == v.sizes[3]);
    REQUIRE(q.strides[4] == 1 && k.strides[4] == 1 && v.strides[4] == 1);
    std::vector<double> weights(k.sizes[3]);
    output(PART(operation, OPERATION_SDPA_FWD_ODESC), [&](const position &p) {
        double sum = 0, total = 0;
        for (int64_t key = 0; key < k.sizes[3]; key++) {
            double score = 0;
            for (int64_t i = 0; p[4] == 0 && i < q.sizes[4]; i++)
                score += q[{p[0], p[1], 0, p[3], i}] * k[{p[0], p[1], 0, key, i}];
            total += weights[key] = p[4] ? weights[key] : exp(score * by_value);
            sum += weights[key] * v[{p[0], p[1], 0, key, p[4]}];
        }
        return (float)(sum / total);
    });
}

const std::vector<descriptor> &operations_of(const descriptor &d) {
    return PART(d, ENGINEHEUR_OPERATION_GRAPH).parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
}

int64_t engines_for(const descriptor &heuristic) {
    const std::vector<descriptor> &operations = operations_of(heuristic);
    if (!setting("STANDIN_ENGINES", 1))
        return 0;
    bool is_compiled = IS(operations[0], OPERATION_SDPA_FWD) ||
                       (operations.size() > 1 && !setting("STANDIN_FUSES", 1));
    return is_compiled ? COMPILED + 1 : ENGINES;
}

/* As with the real engines that are fast, none promises to keep NaN. */
std::vector<int> numerical_notes(engine chosen) {
    if (chosen == UNSTEADY)
        return {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC};
    if (chosen == WINOGRAD)
        return {CUDNN_NUMERICAL_NOTE_WINOGRAD};
    if (chosen == TENSOR_CORES)
        return {CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
    return {};
}

/* Every stored tensor must be given, in the device's memory and aligned as was promised. */
void check_tensors(const descriptor &d, computation &c, std::set<int64_t> &seen) {
    for (auto &[name, list] : d.parts)
        for (const descriptor &part : list)
            check_tensors(part, c, seen);
    if (!IS(d, TENSOR) || NUMBER(d, TENSOR_IS_VIRTUAL))
        return;
    tensor t = c.view(d);
    position last = t.sizes;
    for (int64_t &size : last)
        size--;
    seen.insert((int64_t)NUMBER(d, TENSOR_UNIQUE_ID));
    if (NUMBER(d, TENSOR_IS_BY_VALUE)) {
        c.by_value = *(const float *)t.data;
        return;
    }
    REQUIRE(is_device_memory(t.data, (t.offset(last) + 1) * size_of(t.type)));
    REQUIRE((uintptr_t)t.data % (uintptr_t)NUMBER(d, TENSOR_BYTE_ALIGNMENT) == 0);
}

} // namespace

size_t cudnnGetVersion() {
    return CUDNN_VERSION;
}

size_t cudnnGetCudartVersion() {
    return CUDA_VERSION;
}

const char *cudnnGetErrorString(cudnnStatus_t) {
    return "a made-up error";
}

#define ENTER_OR_FAIL                                                                              \
    library_entry here(__func__);                                                                  \
    if (here.fails())                                                                              \
    return CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    ENTER_OR_FAIL;
    static library_static tables;
    *handle = new cudnnContext;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    library_entry here(__func__);
    REQUIRE(handle->device == current_device());
    delete handle;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    ENTER_OR_FAIL;
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

/* The real library needs a GPU for graphs, engines and plans. */
cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *out) {
    ENTER_OR_FAIL;
    if (described_device())
        return planner::create(type, out);
    descriptor &d = *new descriptor{type};
    bool needs_gpu = IS(d, OPERATIONGRAPH) || IS(d, ENGINEHEUR) || IS(d, ENGINECFG) ||
                     IS(d, ENGINE) || IS(d, EXECUTION_PLAN);
    if (!needs_gpu && REAL_DNN(cudnnBackendCreateDescriptor))
        REQUIRE(!REAL_DNN(cudnnBackendCreateDescriptor)(type, &d.real));
    *out = &d;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
    library_entry here(__func__);
    if (described_device())
        return planner::destroy(handle);
    descriptor *d = (descriptor *)handle;
    if (d->real)
        REAL_DNN(cudnnBackendDestroyDescriptor)(d->real);
    delete d;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *items) {
    library_entry here(__func__);
    if (described_device())
        return planner::set(handle, name, type, count, items);
    descriptor &d = *(descriptor *)handle;
    std::vector<cudnnBackendDescriptor_t> real_parts;
    REQUIRE(!d.is_final && count > 0 && items);
    for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; i++) {
        const descriptor *part = ((descriptor *const *)items)[i];
        REQUIRE(part && part->is_final);
        d.parts[name].push_back(*part);
        real_parts.push_back(part->real);
    }
    if (type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE)
        d.numbers[name] = numbers_from<int64_t>(items, count);
    else if (type == CUDNN_TYPE_FLOAT)
        d.numbers[name] = numbers_from<float>(items, count);
    else if (type == CUDNN_TYPE_DOUBLE)
        d.numbers[name] = numbers_from<double>(items, count);
    else if (type == CUDNN_TYPE_BOOLEAN)
        d.numbers[name] = numbers_from<bool>(items, count);
    else if (real_parts.empty())
        d.numbers[name] = numbers_from<int>(items, count);
    REQUIRE(!d.real ||
            !REAL_DNN(cudnnBackendSetAttribute)(d.real, name, type, count,
                                                real_parts.empty() ? items : real_parts.data()));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
    ENTER_OR_FAIL;
    if (described_device())
        return planner::finalize(handle);
    descriptor &d = *(descriptor *)handle;
    REQUIRE(!d.is_final && (!d.real || !REAL_DNN(cudnnBackendFinalize)(d.real)));
    if (IS(d, OPERATIONGRAPH))
        REQUIRE(((cudnnContext *)(intptr_t)NUMBER(d, OPERATIONGRAPH_HANDLE))->device ==
                current_device());
    /* Mode B takes ten times as long. */
    if (IS(d, ENGINEHEUR))
        REQUIRE(NUMBER(d, ENGINEHEUR_MODE) != CUDNN_HEUR_MODE_B);
    if (IS(d, EXECUTION_PLAN)) {
        const descriptor &config = PART(d, EXECUTION_PLAN_ENGINE_CONFIG);
        d.chosen = config.chosen;
        REQUIRE(d.chosen != UNSTEADY && NUMBER(d, EXECUTION_PLAN_HANDLE));
        REQUIRE(d.chosen != COMPILED || IS(operations_of(config)[0], OPERATION_SDPA_FWD));
        if (d.chosen == UNBUILDABLE)
            return CUDNN_STATUS_NOT_SUPPORTED;
    }
    d.is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t *count, void *items) {
    ENTER_OR_FAIL;
    if (described_device())
        return planner::get(handle, name, type, room, count, items);
    const descriptor &d = *(descriptor *)handle;
    REQUIRE(d.is_final && count && (items || !room));
    *count = 1;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
        REQUIRE(IS(d, EXECUTION_PLAN) && type == CUDNN_TYPE_INT64);
        *(int64_t *)items = d.chosen == GREEDY ? 1L << 40 : d.chosen == PLAIN ? 0 : WORKSPACE;
    } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
        REQUIRE(IS(d, ENGINE) && type == CUDNN_TYPE_NUMERICAL_NOTE);
        std::vector<int> notes = numerical_notes(d.chosen);
        *count = std::min<int64_t>(room, notes.size());
        std::copy_n(notes.begin(), *count, (int *)items);
    } else if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE) {
        REQUIRE(IS(d, ENGINE) && type == CUDNN_TYPE_BEHAVIOR_NOTE);
        *count = d.chosen == COMPILED;
        *(int *)items = CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
    } else {
        bool lists = name == CUDNN_ATTR_ENGINEHEUR_RESULTS;
        REQUIRE(lists ? IS(d, ENGINEHEUR)
                      : IS(d, ENGINECFG) && name == CUDNN_ATTR_ENGINECFG_ENGINE);
        REQUIRE(type == CUDNN_TYPE_BACKEND_DESCRIPTOR);
        *count = lists ? engines_for(d) : 1;
        for (int64_t i = 0; i < std::min(room, *count); i++) {
            descriptor &filled = *((descriptor **)items)[i];
            REQUIRE(!filled.is_final && (lists ? IS(filled, ENGINECFG) : IS(filled, ENGINE)));
            filled = {filled.type, {}, d.parts, true, lists ? (engine)i : d.chosen};
        }
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                  cudnnBackendDescriptor_t pack_handle) {
    ENTER_OR_FAIL;
    static library_static kernels;
    if (described_device())
        return CUDNN_STATUS_SUCCESS;
    const descriptor &plan = *(descriptor *)plan_handle, &pack = *(descriptor *)pack_handle;
    REQUIRE(IS(plan, EXECUTION_PLAN) && plan.is_final && IS(pack, VARIANT_PACK) && pack.is_final);
    REQUIRE(handle->device == current_device() && handle->stream);
    const std::vector<double> &ids = LIST(pack, VARIANT_PACK_UNIQUE_IDS);
    computation start = {};
    start.tf32 = plan.chosen == TENSOR_CORES;
    start.mixes_tiles = plan.chosen == WINOGRAD;
    for (size_t i = 0; i < ids.size(); i++)
        start.addresses[ids[i]] = (char *)(intptr_t)LIST(pack, VARIANT_PACK_DATA_POINTERS).at(i);
    std::set<int64_t> seen;
    check_tensors(plan, start, seen);
    char *workspace = (char *)(intptr_t)NUMBER(pack, VARIANT_PACK_WORKSPACE);
    size_t needed = plan.chosen == PLAIN ? 0 : WORKSPACE;
    REQUIRE(seen.size() == ids.size() && (uintptr_t)workspace % 128 == 0);
    REQUIRE(!needed || is_device_memory(workspace, needed));
    auto work = [=, operations = operations_of(PART(plan, EXECUTION_PLAN_ENGINE_CONFIG))] {
        computation c = start;
        std::fill_n(workspace, needed, -1);
        for (const descriptor &operation : operations) {
            if (IS(operation, OPERATION_CONVOLUTION_FORWARD))
                c.convolve(operation);
            else if (IS(operation, OPERATION_POINTWISE))
                c.apply(operation);
            else
                c.attend(operation);
        }
        std::fill_n(workspace, needed, -1);
    };
    return enqueue(handle->stream, work) ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_SUCCESS;
}
