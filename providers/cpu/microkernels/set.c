#include "cpu/microkernels/vector.h"

extern const struct layer_kernels WITH_SUFFIX(layer_kernels);
extern const struct lane_kernels WITH_SUFFIX(lane_kernels);
extern const struct integer_set WITH_SUFFIX(integer_kernels);

const kernel_set SET_SYMBOL = {
    .name = SET_NAME,
    .vector_width = LANES,
    .panel_width = (size_t)LANES * TILE_VECTORS,
    .gemm = gemm_kernel,
    .gemm_pairs = gemm_pairs_kernel,
    .pair_up = pair_up_kernel,
    .pair_rows = pair_rows_kernel,
    .depthwise = depthwise_kernel,
    .dots = dots_kernel,
    .winograd_weights = winograd_weights_kernel,
    .winograd_energies = winograd_energies_kernel,
    .winograd_input = winograd_input_kernel,
    .winograd_output = winograd_output_kernel,
    .activate = activate_kernel,
    .binary = binary_kernel,
    .add_weighted = add_weighted_kernel,
    .binary_rows = binary_rows_kernel,
    .mask_to_bias = mask_to_bias_kernel,
    .softmax = softmax_kernel,
    .softmax_columns = softmax_columns_kernel,
    .normalize = normalize_kernel,
    .sum = sum_kernel,
    .pool = pool_kernel,
    .transpose = transpose_kernel,
    .function = function_kernel,
    .find_loop = find_loop_kernel,
    .select = select_kernel,
    .cast = cast_kernel,
    .multiply = multiply_kernel,
    .layers = &WITH_SUFFIX(layer_kernels),
    .lanes = &WITH_SUFFIX(lane_kernels),
    .integers = &WITH_SUFFIX(integer_kernels),
};
