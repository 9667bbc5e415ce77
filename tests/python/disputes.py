"""Where ONNX Runtime or onnx's evaluator is wrong, and why. There the other alone is the judge.

Each condition takes a use: its `opset`, first input `x`, all its `inputs`, and `given` attributes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

ORT, EVALUATOR = "ONNX Runtime", "onnx's evaluator"


class Dispute(NamedTuple):
    operators: str
    wrong: str
    when: Callable
    why: str


def has_nan(use):
    return (use.x != use.x).any()


def given_length(use):
    return use.x.shape[use.given["axis"] if use.opset < 20 else use.inputs[2]]


def transform_length(use):
    if use.name == "STFT":
        return use.inputs[3]
    if use.inputs[1] is not None:
        return use.inputs[1]
    from_half = use.given["inverse"] and use.given["onesided"]
    return 2 * given_length(use) - 2 if from_half else given_length(use)


def overhangs(use):
    if not use.given.get("ceil_mode"):
        return False
    spans = (np.array(use.given["kernel_shape"]) - 1) * use.given.get("dilations", 1) + 1
    padded = use.x.shape[2:] + np.reshape(use.given["pads"], (2, -1)).sum(0)
    return ((padded - spans) % use.given["strides"]).any()


def crops(use):
    return use.given.get("coordinate_transformation_mode") == "tf_crop_and_resize"


def moves_in_place(use):
    if crops(use):
        cropped = (use.inputs[1].reshape(2, -1).T != [0, 1]).any(1)
        return (cropped & (use.inputs[3] == use.x.shape)).any()
    scales = use.inputs[-1] if len(use.inputs) < 4 else 1
    return ((scales != 1) & (np.floor(np.multiply(use.x.shape, scales)) == use.x.shape)).any()


def reduced_count(use):
    return np.prod([use.x.shape[axis] for axis in use.given["axes"]])


def has_fractional_size(use):
    scales = use.inputs[2] if len(use.inputs) == 3 else 1
    return (np.multiply(use.x.shape, scales) % 1).any()


DISPUTES = {
    "an extreme of NaN": Dispute(
        "ArgMax ArgMin ReduceMax ReduceMin",
        ORT,
        has_nan,
        "The reductions are specified as NumPy's, where NaN wins, and ArgMax gives ReduceMax's "
        "place. ONNX Runtime's answer depends on where the NaN lies",
    ),
    "a sum of exponentials with NaN": Dispute(
        "ReduceLogSumExp",
        ORT,
        has_nan,
        "Its function is Log(ReduceSum(Exp(x))), which is NaN. ONNX Runtime gives infinity if "
        "there is one too",
    ),
    "the mean of nothing": Dispute(
        "ReduceMean",
        ORT,
        lambda use: not use.x.size,
        "It is specified as undefined, and otherwise as NumPy's, which gives NaN. ONNX Runtime's 0 "
        "passes for a real mean",
    ),
    "a limit that is left out": Dispute(
        "Clip",
        EVALUATOR,
        lambda use: (
            use.opset >= 11 and use.inputs[2] is None and np.isposinf(use.x.astype(float)).any()
        ),
        "It is specified as the type's largest finite number. The evaluator lets infinity through",
    ),
    "rows of old opsets": Dispute(
        "Hardmax LogSoftmax Softmax",
        EVALUATOR,
        lambda use: use.opset < 13 and use.given["axis"] % use.x.ndim < use.x.ndim - 1,
        "Before opset 13 a row is all the axes from `axis` on. The evaluator takes that one alone",
    ),
    "the evaluator's logarithms beside infinity": Dispute(
        "LogSoftmax",
        EVALUATOR,
        lambda use: np.isposinf(use.x).any(),
        "Its function subtracts the largest, so a row's sum holds exp(inf - inf), and all is NaN",
    ),
    "ONNX Runtime's logarithms beside infinity": Dispute(
        "LogSoftmax",
        ORT,
        lambda use: use.x.dtype == np.float64 and not np.isfinite(use.x).all(),
        "As above. Its float32 kernel gives NaN, and its float64 kernel minus infinity",
    ),
    "stored statistics": Dispute(
        "BatchNormalization",
        EVALUATOR,
        lambda use: 9 <= use.opset < 14,
        "One output means inference, which uses the given mean and variance. The evaluator blends "
        "the batch's own into them",
    ),
    "no variance": Dispute(
        "MeanVarianceNormalization",
        ORT,
        lambda use: reduced_count(use) == 1,
        "Its function adds 1e-9 to the deviation, and gives 0. ONNX Runtime divides 0 by 0",
    ),
    "a variance of few numbers": Dispute(
        "MeanVarianceNormalization",
        EVALUATOR,
        lambda use: 1 < reduced_count(use) < 10,
        "The evaluator takes E[x^2] - E[x]^2 in float32, which cancels if the numbers are close",
    ),
    "dilated columns of a volume": Dispute(
        "Col2Im",
        ORT,
        lambda use: use.inputs[1].size > 2 and max(use.given["dilations"]) > 1,
        "Taps lie `dilations` apart on any number of axes. ONNX Runtime gets only two right",
    ),
    "the bias of groups": Dispute(
        "ConvTranspose",
        EVALUATOR,
        lambda use: use.given["group"] > 1 and use.inputs[2] is not None,
        "B has a value for each output channel. The evaluator adds the first group's to them all",
    ),
    "indices of overlapping windows": Dispute(
        "MaxPool",
        EVALUATOR,
        lambda use: (
            use.outputs == 2 and {*use.given["strides"], *use.given.get("dilations", [])} == {1}
        ),
        "Indices count through the whole flattened input. With no stride or dilation the evaluator "
        "takes another path, which leaves out the image and the channel",
    ),
    "the odd padding first": Dispute(
        "MaxPool",
        EVALUATOR,
        lambda use: use.given.get("auto_pad") == "SAME_LOWER" and max(use.given["strides"]) > 1,
        "SAME_LOWER puts the odd padding at the beginning. With strides, the evaluator does not",
    ),
    "a window beyond the padding": Dispute(
        "AveragePool",
        EVALUATOR,
        overhangs,
        "`ceil_mode` only adds a window at the end, and `count_include_pad` counts only `pads`. "
        "The evaluator pads for that window on both sides, and counts it all",
    ),
    "a product that overflows": Dispute(
        "ReduceProd",
        ORT,
        lambda use: use.x.dtype.kind in "iu" and (use.x > 1).sum() >= 8 * use.x.itemsize - 1,
        "It is specified as NumPy's, which wraps, as Mul does. ONNX Runtime saturates",
    ),
    "cubic samples beyond the border": Dispute(
        "GridSample",
        EVALUATOR,
        lambda use: "cubic" in use.given["mode"] and use.given["padding_mode"] == "border",
        "The specification refers to PyTorch's grid_sample, which brings each tap inside the "
        "image. The evaluator first moves the point itself",
    ),
    "regions of opset 10": Dispute(
        "RoiAlign",
        EVALUATOR,
        lambda use: use.opset < 16,
        "The shift by half a pixel came with opset 16. The evaluator applies it to both",
    ),
    "a position just past a pixel": Dispute(
        "Resize",
        EVALUATOR,
        lambda use: (
            use.given.get("coordinate_transformation_mode") == "half_pixel_symmetric"
            and has_fractional_size(use)
        ),
        "Where the offset rounds to a last bit above a whole number, the evaluator takes the "
        "neighbours of one position and the weights of the next",
    ),
    "an axis that keeps its size": Dispute(
        "Resize",
        ORT,
        moves_in_place,
        "Positions follow the scale and the region, even if the size stays. ONNX Runtime copies",
    ),
    "a filtered crop with channels last": Dispute(
        "Resize",
        ORT,
        lambda use: (
            crops(use)
            and use.inputs[3][1] != use.x.shape[1]
            and (use.given.get("antialias") or use.given["mode"] == "cubic")
        ),
        "The region applies to each axis in any mode. ONNX Runtime's cubic and antialiasing "
        "kernels crop other pixels than its linear one, even where nothing shrinks",
    ),
    "half a spectrum of another length": Dispute(
        "DFT",
        ORT,
        lambda use: (
            use.given["inverse"]
            and use.given["onesided"]
            and given_length(use) != transform_length(use) // 2 + 1
        ),
        "The input is cut or padded with zeros to fit `dft_length`, as by NumPy's irfft. "
        "ONNX Runtime gives another signal",
    ),
    "transforms of other lengths than powers of two": Dispute(
        "DFT STFT",
        ORT,
        lambda use: int(transform_length(use)).bit_count() > 1,
        "ONNX Runtime loses digits as the length grows, over 1e-4 of the spectrum at 400 points. "
        "The evaluator uses NumPy's FFT",
    ),
    "a triangle of strings": Dispute(
        "Trilu",
        EVALUATOR,
        lambda use: use.x.dtype == object,
        "A tensor of strings holds only strings. The evaluator fills it with the number 0",
    ),
}


def disputes_over(use):
    return {
        name: dispute
        for name, dispute in DISPUTES.items()
        if use.name in dispute.operators.split() and dispute.when(use)
    }
