#include "dnn_planner.h"

#include "standin.h"

#include <cstring>
#include <map>
#include <string>

#define REAL_DNN(name) REAL("STANDIN_REAL_DNN", name)

namespace planner {
namespace {

std::map<cudnnBackendDescriptor_t, cudnnBackendDescriptorType_t> types;
std::string kind; /* of the latest graph */

cudnnBackendDescriptor_t device() {
    static std::map<std::string, cudnnBackendDescriptor_t> known;
    const char *json = described_device();
    cudnnBackendDescriptor_t &d = known[json];
    if (!d) {
        REQUIRE(!REAL_DNN(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &d));
        REQUIRE(!REAL_DNN(cudnnBackendSetAttribute)(d, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                                    CUDNN_TYPE_CHAR, (int64_t)strlen(json), json));
        REQUIRE(!REAL_DNN(cudnnBackendFinalize)(d));
    }
    return d;
}

void set_device(cudnnBackendDescriptor_t d, cudnnBackendAttributeName_t name) {
    cudnnBackendDescriptor_t described = device();
    REQUIRE(
        !REAL_DNN(cudnnBackendSetAttribute)(d, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &described));
}

void tally(const char *what) {
    entry counted((kind + what).c_str());
}

} // namespace

cudnnStatus_t create(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t *out) {
    cudnnStatus_t status = REAL_DNN(cudnnBackendCreateDescriptor)(type, out);
    if (!status)
        types[*out] = type;
    return status;
}

cudnnStatus_t destroy(cudnnBackendDescriptor_t d) {
    types.erase(d);
    return REAL_DNN(cudnnBackendDestroyDescriptor)(d);
}

cudnnStatus_t set(cudnnBackendDescriptor_t d, cudnnBackendAttributeName_t name,
                  cudnnBackendAttributeType_t type, int64_t count, const void *items) {
    if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS) {
        bool convolves = types.at(*(const cudnnBackendDescriptor_t *)items) ==
                         CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
        kind = !convolves ? "attention" : count > 1 ? "fused" : "convolution";
        tally(" graphs");
    }
    return type == CUDNN_TYPE_HANDLE
               ? CUDNN_STATUS_SUCCESS
               : REAL_DNN(cudnnBackendSetAttribute)(d, name, type, count, items);
}

cudnnStatus_t finalize(cudnnBackendDescriptor_t d) {
    if (types.at(d) == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
        set_device(d, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    bool is_plan = types.at(d) == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
    if (is_plan)
        set_device(d, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    cudnnStatus_t status = REAL_DNN(cudnnBackendFinalize)(d);
    if (is_plan && !status)
        tally(" plans");
    return status;
}

cudnnStatus_t get(cudnnBackendDescriptor_t d, cudnnBackendAttributeName_t name,
                  cudnnBackendAttributeType_t type, int64_t room, int64_t *count, void *items) {
    return REAL_DNN(cudnnBackendGetAttribute)(d, name, type, room, count, items);
}

} // namespace planner
