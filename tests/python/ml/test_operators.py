"""The operators of ai.onnx.ml, apart from trees."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.python.ml.support import (
    ML,
    NUMBERS,
    TRANSFORMS,
    expect,
    refused,
    same_at_any_thread_count,
    single,
    words,
)
from tests.support import ISAS, Graph


def floats(rng, *shape, scale=1.0):
    return (rng.standard_normal(shape) * scale).astype(np.float32)


def listed(rng, count, scale=1.0):
    return floats(rng, count, scale=scale).tolist()


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("shape", [(5,), (1, 1), (3, 7), (5, 131)])
def test_feature_operators(dtype, shape):
    rng = np.random.default_rng(shape)
    x, width = (floats(rng, *shape, scale=9).round(1) + 1000).astype(dtype), shape[-1]
    for count in (1, width):
        offset = (floats(rng, count) + 1000).tolist()
        expect(single("Scaler", x, offset=offset, scale=listed(rng, count)), tolerance=0)
    x -= 1000
    for norm in ("MAX", "L1", "L2"):
        expect(single("Normalizer", x, norm=norm))
        expect(single("Normalizer", x * 0, norm=norm))
    expect(single("Binarizer", x, threshold=1.0), [(x > 1).astype(dtype)])
    expect(single("ArrayFeatureExtractor", x, rng.integers(width, size=(2, 70))))
    expect(single("ArrayFeatureExtractor", x, np.array(width - 1)))
    expect(single("FeatureVectorizer", x, x, x, inputdimensions=[width, 1, width + 2]))
    hot = np.trunc(x)[..., None] == [3, -2, 0, 7]
    expect(single("OneHotEncoder", x, cats_int64s=[3, -2, 0, 7]), [hot.astype(np.float32)])


@pytest.mark.parametrize("shape", [(0, 4), (4, 0)])
def test_empty_features(shape):
    x = np.zeros(shape, np.float32)
    expect(single("Scaler", x, scale=[2.0]), [x])
    expect(single("Imputer", x, imputed_value_floats=[2.0]), [x])
    expect(single("Normalizer", x, norm="L1"), [x])
    expect(single("ArrayFeatureExtractor", x, np.int64([])), [x[:, :0]])
    expect(single("FeatureVectorizer", x, inputdimensions=[2]), [np.zeros((len(x), 2), x.dtype)])


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("count", [1, 7])
def test_imputer(dtype, count):
    x, values = np.random.default_rng(0).integers(3, size=(40, 7)), [*range(10, 10 + count)]
    expected = [np.where(x == 2, values, x).astype(dtype)]
    if np.dtype(dtype).kind == "i":
        given = {"imputed_value_int64s": values, "replaced_value_int64": 2}
        expect(single("Imputer", x.astype(dtype), **given), expected)
        return
    for gap in (2.0, np.nan):
        given = {"imputed_value_floats": [*map(float, values)], "replaced_value_float": gap}
        expect(single("Imputer", np.where(x == 2, gap, x).astype(dtype), **given), expected)


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_normalizer_copes_with_sums_that_float32_cannot_hold(size):
    x = np.float32([[3, -4]])
    expect(single("Normalizer", x * np.float32(size), norm="L2"), [x / 5])


def test_strings_as_features():
    x = words(["é", ""], ["b\0c", "b"])
    expect(single("ArrayFeatureExtractor", x, np.array([1, 1, 0])), [x[:, [1, 1, 0]]])
    hot = np.float32([[[0, 0, 1], [0, 1, 0]], [[0, 0, 0], [1, 0, 0]]])
    expect(single("OneHotEncoder", x, cats_strings=["b", "", "é"]), [hot])


def test_encoders_that_go_both_ways():
    for x in (words("b", "z", "", "a"), np.array([[1, 9], [-1, 2]])):
        expect(single("CategoryMapper", x, cats_strings=["a", "b", ""], cats_int64s=[9, 2, 4]))
        expect(single("LabelEncoder", x, version=1, classes_strings=["a", "b"], default_int64=7))


SAMPLES = {
    "strings": words("a", "", "日本", "a "),
    "int64s": np.array([2**62, -1, 0, 2**62 + 1]),
    "floats": np.float32([np.nan, 0.0, 1.5, np.inf]),
}


@pytest.mark.parametrize("keys", SAMPLES)
@pytest.mark.parametrize("values", SAMPLES)
def test_label_encoder(keys, values):
    given = {f"keys_{keys}": SAMPLES[keys][:3].tolist()}
    given[f"values_{values}"] = SAMPLES[values][1:].tolist()
    expect(single("LabelEncoder", SAMPLES[keys], version=4, **given))


def test_label_encoder_with_tensors():
    given = {
        "keys_tensor": np.array([0.0, np.nan, 0.1, 0.1]),
        "values_tensor": np.int16([1, 2, 3, 4]),
        "default_tensor": np.int16([9]),
    }
    given = {name: numpy_helper.from_array(array) for name, array in given.items()}
    x = np.array([-0.0, -np.nan, 0.1, np.float32(0.1)])
    expect(single("LabelEncoder", x, version=4, **given), [np.int16([1, 2, 4, 9])])


def of_map(op_type, pairs, keys, values, **attributes):
    g = Graph()
    kind = helper.make_map_type_proto(keys, helper.make_tensor_type_proto(values, []))
    g.inputs.append(helper.make_value_info("x", kind))
    return g.model(getattr(g, op_type)("x", domain=ML, **attributes)), {"x": pairs}


def test_dict_vectorizer():
    kinds = TensorProto.STRING, TensorProto.FLOAT
    for pairs in ({"c": 1.5, "z": 2.0, "a": -1.0}, {"z": 1.0}):
        expect(of_map("DictVectorizer", pairs, *kinds, string_vocabulary=["a", "b", "c"]))
    kinds = TensorProto.INT64, TensorProto.STRING
    expect(of_map("DictVectorizer", {5: "é"}, *kinds, int64_vocabulary=[4, 5]), [words(["", "é"])])
    expect(of_map("DictVectorizer", {}, *kinds, int64_vocabulary=[4]), [words([""])])


def test_cast_map():
    kinds = TensorProto.INT64, TensorProto.FLOAT
    pairs = {int(key): key / 2 for key in np.random.default_rng(0).permutation(50)[:37]}
    for cast_to in ("TO_FLOAT", "TO_INT64"):
        expect(of_map("CastMap", pairs, *kinds, cast_to=cast_to))
        expect(of_map("CastMap", pairs, *kinds, cast_to=cast_to, map_form="SPARSE", max_map=53))
    expect(of_map("CastMap", {}, *kinds), [np.zeros((1, 0), np.float32)])
    expect(of_map("CastMap", {2: 1.5}, *kinds, cast_to="TO_STRING"), [words(["1.5"])])
    texts = {3: "2.5", 1: "-1"}, TensorProto.INT64, TensorProto.STRING
    expect(of_map("CastMap", *texts), [np.float32([[-1, 2.5]])])
    refused(of_map("CastMap", {3: 1.0}, *kinds, map_form="SPARSE", max_map=3), "key 3 is out of")
    refused(of_map("CastMap", {"a": 1.0}, TensorProto.STRING, TensorProto.FLOAT), "map from int64")


@pytest.mark.parametrize("shape", [(3,), (4, 3), (0, 3)])
def test_zip_map(shape):
    x = floats(np.random.default_rng(0), *shape)
    for name, labels in (("int64s", [7, -1, 3]), ("strings", ["b", "", "ü"])):
        maps = [dict(zip(labels, row.tolist(), strict=True)) for row in x.reshape(-1, 3)]
        expect(single("ZipMap", x, **{f"classlabels_{name}": labels}), [maps])


def labels_for(rng, classes):
    if rng.integers(2):
        return {"classlabels_strings": [f"class {i}" for i in range(classes)]}
    return {"classlabels_ints": (rng.permutation(classes) + 3).tolist()}


def some_rows(rng, features, dtypes=NUMBERS):
    rows = [(), (1,), (3,), (7,), (101,)][rng.integers(5)]
    return floats(rng, *rows, features, scale=2).astype(dtypes[rng.integers(len(dtypes))])


@pytest.mark.parametrize("isa", ISAS)
def test_linear_models(isa):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        features, scores = int(rng.choice([1, 5, 33, 150])), int(rng.choice([1, 2, 3, 17, 70]))
        model = {
            "coefficients": listed(rng, scores * features, features**-0.5),
            "intercepts": listed(rng, scores),
            "post_transform": rng.choice(TRANSFORMS).item(),
        }
        labels = labels_for(rng, max(scores, 2))
        x = some_rows(rng, features)
        expect(single("LinearClassifier", x, outputs=2, **model, **labels), isa=isa)
        x = some_rows(rng, features, [np.float32])
        expect(single("LinearRegressor", x, targets=scores, **model), isa=isa)


def test_probit():
    x = np.float32([[0.02], [0.4], [0.9]])
    for weights in ([1.0], [1.0, 0.5]):
        given = {"coefficients": weights, "targets": len(weights), "post_transform": "PROBIT"}
        expect(single("LinearRegressor", x, **given), tolerance=1e-4)


def machine(rng, count, features, kernel):
    return {
        "support_vectors": listed(rng, count * features),
        "kernel_type": kernel,
        "kernel_params": [0.3 / features, 0.5, float(rng.choice([1, 2, 3, 9]))],
    }


def svm_classifier(rng, x, kernel, classes, probabilities):
    sizes, pairs = rng.integers(1, 30, classes).tolist(), classes * (classes - 1) // 2
    given = machine(rng, sum(sizes), x.shape[-1], kernel)
    given |= {"coefficients": listed(rng, (classes - 1) * sum(sizes)), "rho": listed(rng, pairs)}
    if probabilities:
        given |= {"prob_a": listed(rng, pairs, 0.3), "prob_b": listed(rng, pairs)}
    given |= {"classlabels_ints": [*range(4, 4 + classes)], "vectors_per_class": sizes}
    transform = rng.choice(["NONE", "NONE", "LOGISTIC", "SOFTMAX"]).item()
    return single("SVMClassifier", x, outputs=2, post_transform=transform, **given)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_machines(kernel, isa):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        features, count = int(rng.choice([2, 9, 40])), int(rng.integers(1, 90))
        case = svm_classifier(rng, some_rows(rng, features), kernel, 2 + seed % 3, seed % 2)
        expect(case, tolerance=3e-5, isa=isa)
        given = machine(rng, count, features, kernel)
        given |= {"coefficients": listed(rng, count), "rho": [0.5], "one_class": seed % 3 == 0}
        x = floats(rng, 9, features)
        expect(single("SVMRegressor", x, n_supports=count, **given), isa=isa)


def test_machines_without_support_vectors():
    rng = np.random.default_rng(0)
    x, given = floats(rng, 9, 4), {"kernel_params": [0.0, 0.0, 0.0], "rho": [0.1, 0.1, 0.1]}
    for one_class in (0, 1):
        expect(single("SVMRegressor", x, coefficients=listed(rng, 4), one_class=one_class, **given))
    given |= {"coefficients": listed(rng, 12), "classlabels_strings": ["a", "b", "c"]}
    expect(single("SVMClassifier", x, outputs=2, **given))


@pytest.mark.parametrize(("offset", "spread"), [(1e4, 1), (0, 1e3), (0, 1)])
def test_radial_kernel_keeps_its_digits(offset, spread):
    rng = np.random.default_rng(0)
    vectors = floats(rng, 20, 6, scale=spread) + np.float32(offset)
    x = vectors + floats(rng, 20, 6, scale=0.5)
    x[3, 1], x[4, 2], x[5, 0] = np.inf, np.nan, 1e30
    given = {"kernel_type": "RBF", "kernel_params": [0.5, 0.0, 0.0], "rho": [0.25]}
    given |= {"support_vectors": vectors.ravel().tolist(), "coefficients": listed(rng, 20)}
    expect(single("SVMRegressor", x, n_supports=20, **given))


def test_threads_give_the_same_bits():
    rng = np.random.default_rng(0)
    x = floats(rng, 1003, 67)
    same_at_any_thread_count(svm_classifier(rng, x, "RBF", 4, True))
    same_at_any_thread_count(single("Normalizer", x, norm="L2"))
    for targets in (2, 19):
        given = {"coefficients": listed(rng, 67 * targets), "post_transform": "SOFTMAX"}
        same_at_any_thread_count(single("LinearRegressor", x, targets=targets, **given))


X = np.float32([[1, 2, 3]])
SVC = {
    "outputs": 2,
    "classlabels_ints": [0, 1],
    "vectors_per_class": [1, 1],
    "support_vectors": [1.0] * 6,
    "coefficients": [1.0, -1.0],
    "rho": [0.0],
}
BAD = [
    ("ArrayFeatureExtractor", [X, np.array([3])], {}, "index 3 is out of range for 3"),
    ("ArrayFeatureExtractor", [X, np.array([-1])], {}, "index -1 is out of range"),
    ("CategoryMapper", [words("a")], {"cats_strings": ["a"]}, "1 keys, but 0 values"),
    ("FeatureVectorizer", [X, X], {"inputdimensions": [3]}, "2 inputs, but 1 inputdimensions"),
    ("FeatureVectorizer", [X, X.T], {"inputdimensions": [3, 1]}, "3 rows"),
    ("FeatureVectorizer", [X], {"inputdimensions": [-3]}, "holds -3"),
    ("Imputer", [X], {"imputed_value_int64s": [1]}, "imputed values for float32"),
    ("Imputer", [X], {"imputed_value_floats": [1.0, 2.0]}, "has 2 values"),
    ("LabelEncoder", [X], {"keys_int64s": [1], "values_int64s": [1]}, "among int64"),
    ("LabelEncoder", [X], {"keys_floats": [1.0], "keys_int64s": [1]}, "more than one attribute"),
    ("LinearClassifier", [X], {"outputs": 2, "coefficients": [1.0]}, "class labels"),
    ("LinearRegressor", [X], {"coefficients": [1.0, 2.0]}, "reads 2 features"),
    ("LinearRegressor", [X], {"coefficients": [1.0] * 3, "targets": 2**60}, "do not make"),
    ("LinearRegressor", [X], {"coefficients": [1.0] * 3, "intercepts": [1.0] * 2}, "has 2 values"),
    ("Normalizer", [X[None]], {}, "rank must be at most 2"),
    ("OneHotEncoder", [X], {"cats_int64s": [1, 3], "zeros": 0}, "element 1 is in no category"),
    ("OneHotEncoder", [X], {"cats_strings": ["a"]}, "among string"),
    ("Scaler", [X], {"scale": [1.0, 2.0]}, "scale has 2 values"),
    ("SVMClassifier", [X], SVC | {"vectors_per_class": [-1, 3]}, "holds -1"),
    ("SVMClassifier", [X], SVC | {"vectors_per_class": [2]}, "vectors for 1 classes"),
    ("SVMClassifier", [X], SVC | {"coefficients": [1.0]}, "coefficients has 1 values"),
    ("SVMClassifier", [X], SVC | {"prob_a": [1.0]}, "prob_b has 0 values"),
    ("SVMClassifier", [X], SVC | {"rho": None}, "rho has 0 values"),
    ("SVMClassifier", [X], SVC | {"kernel_params": [1.0]}, "kernel_params has 1 values"),
    ("SVMRegressor", [X], {"n_supports": 2**62, "support_vectors": [1.0]}, "do not make"),
    ("ZipMap", [X], {"classlabels_int64s": [1, 2]}, "there are 2 labels"),
    ("ZipMap", [X], {"classlabels_int64s": [1, 2, 1]}, "given twice"),
]


@pytest.mark.parametrize(("op_type", "inputs", "attributes", "message"), BAD)
def test_bad_models_and_inputs_are_refused(op_type, inputs, attributes, message):
    refused(single(op_type, *inputs, **attributes), message)
