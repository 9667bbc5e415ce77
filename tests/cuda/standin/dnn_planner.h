/* With STANDIN_DNN_DEVICE, descriptors are the real cuDNN's. It needs no GPU to plan for one that
 * is described to it in place of a handle. Graphs and their plans are counted, as "KIND graphs" and
 * "KIND plans", for the kinds "convolution", "fused" and "attention". */
#pragma once

#include <cudnn.h>

namespace planner {

cudnnStatus_t create(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t *out);
cudnnStatus_t destroy(cudnnBackendDescriptor_t d);
cudnnStatus_t set(cudnnBackendDescriptor_t d, cudnnBackendAttributeName_t name,
                  cudnnBackendAttributeType_t type, int64_t count, const void *items);
cudnnStatus_t finalize(cudnnBackendDescriptor_t d);
cudnnStatus_t get(cudnnBackendDescriptor_t d, cudnnBackendAttributeName_t name,
                  cudnnBackendAttributeType_t type, int64_t room, int64_t *count, void *items);

} // namespace planner
