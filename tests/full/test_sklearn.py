"""What skl2onnx writes with com.microsoft's operators, against ONNX Runtime and scikit-learn."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.datasets import load_diabetes
from sklearn.feature_extraction import FeatureHasher
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.neighbors import KNeighborsRegressor, LocalOutlierFactor

from bench.zoo import distance
from tests.support import ort_session, session


def process(kernel):
    return GaussianProcessRegressor(kernel, alpha=0.5, optimizer=None)


MODELS = {
    "neighbours": KNeighborsRegressor(weights="distance"),
    "outliers": LocalOutlierFactor(novelty=True),
    "matern": process(kernels.Matern(0.3, nu=1.5)),
    "quadratic": process(kernels.RationalQuadratic(0.3) * kernels.ConstantKernel(2)),
    "periodic": process(kernels.ExpSineSquared(3.0, 5.0)),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", MODELS)
def test_models_with_distances(name, dtype):
    x, y = load_diabetes(return_X_y=True)
    x, estimator = x.astype(dtype), MODELS[name]
    estimator.fit(x[:300], (y[:300] > 140).astype(np.int64))
    model = to_onnx(estimator, x[:1], options={id(estimator): {"optim": "cdist"}})
    assert "CDist" in {node.op_type for node in model.graph.node}
    feeds = {"X": x[300:]}
    assert distance(session(model).run(feeds), ort_session(model).run(None, feeds)) < 1e-4


@pytest.mark.parametrize("alternate_sign", [False, True])
def test_feature_hasher(alternate_sign):
    words = np.array([["linnet", "finch"], ["Zoë", "finch"], ["gorse", "gorse"]], object)
    hasher = FeatureHasher(64, input_type="string", alternate_sign=alternate_sign, dtype=np.float32)
    model = to_onnx(hasher.fit(words), initial_types=[("X", StringTensorType([None, 2]))])
    assert "MurmurHash3" in {node.op_type for node in model.graph.node}
    (got,) = session(model).run({"X": words})
    np.testing.assert_array_equal(got, ort_session(model).run(None, {"X": words})[0])
    np.testing.assert_array_equal(got, hasher.transform(words).toarray())
