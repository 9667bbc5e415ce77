"""scikit-learn, LightGBM and XGBoost models, trained here and converted with default options."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from bench.zoo import Entry, each, made
from tools.native import Array, Feeds

Columns = dict[str, Array]
TOPICS = "argparse", "asyncio", "decimal", "logging", "pathlib", "tarfile", "threading", "unittest"


@functools.cache
def docstrings() -> tuple[Columns, Array]:
    """Each is labelled with its module."""
    topics: dict[str, str] = {}
    for topic in TOPICS:
        for _, member in inspect.getmembers(importlib.import_module(topic), callable):
            parts = vars(member).values() if inspect.isclass(member) else ()
            for part in (member, *filter(inspect.isroutine, parts)):
                topics.setdefault(part.__doc__ or "", topic)
    return {"text": np.array([*topics], object)[:, None]}, np.array([*topics.values()])


@functools.cache
def digits() -> tuple[Columns, Array]:
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    return {"x": x.astype(np.float32)}, y


@functools.cache
def tumours_with_gaps() -> tuple[Columns, Array]:
    from sklearn.datasets import load_breast_cancer

    x, y = load_breast_cancer(return_X_y=True)
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    return {"x": x.astype(np.float32)}, y


@functools.cache
def patients() -> tuple[Columns, Array]:
    """Numbers with gaps and words, labelled with how their diabetes went on."""
    from sklearn.datasets import load_diabetes

    x, y = load_diabetes(return_X_y=True, scaled=False)
    sex = np.array(["one", "two"], object)[x[:, 1].astype(int) - 1]
    age = np.array([f"{years // 10:.0f}0s" for years in x[:, 0]], object)
    numbers = x[:, 2:].astype(np.float32)
    numbers[np.random.default_rng(0).random(numbers.shape) < 0.05] = np.nan
    course = np.array(["mild", "moderate", "severe"])[np.digitize(y, [100, 200])]
    return {"numbers": numbers, "words": np.stack([sex, age], 1)}, course


def ports(columns: Columns, package: str) -> list[tuple[str, Any]]:
    types = importlib.import_module(f"{package}.common.data_types")
    kinds = {"O": types.StringTensorType, "f": types.FloatTensorType}
    return [(name, kinds[x.dtype.kind]([None, x.shape[1]])) for name, x in columns.items()]


def from_sklearn(model: Any, columns: Columns) -> Any:
    from skl2onnx import convert_sklearn

    return convert_sklearn(model, initial_types=ports(columns, "skl2onnx"))


def text_pipeline(columns: Columns, labels: Array) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
    converted = from_sklearn(model.fit(columns["text"][:, 0], labels), columns)
    # ONNX Runtime's default locale is en_US, which many machines lack.
    (normalizer,) = (n for n in converted.graph.node if n.op_type == "StringNormalizer")
    normalizer.attribute.append(helper.make_attribute("locale", "C.UTF-8"))
    return converted


def forest_pipeline(columns: Columns, labels: Array) -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    table = np.concatenate([*columns.values()], 1)
    split = columns["numbers"].shape[1]
    features = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), [*range(split)]),
        (OneHotEncoder(handle_unknown="ignore"), [*range(split, table.shape[1])]),
    )
    model = make_pipeline(features, RandomForestClassifier(random_state=0))
    return from_sklearn(model.fit(table, labels), columns)


def support_vector_machine(columns: Columns, labels: Array) -> Any:
    from sklearn.svm import SVC

    return from_sklearn(SVC(probability=True, random_state=0).fit(columns["x"], labels), columns)


def light_gbm(columns: Columns, labels: Array) -> Any:
    from lightgbm import LGBMClassifier
    from onnxmltools import convert_lightgbm

    model = LGBMClassifier(n_jobs=1, verbose=-1).fit(columns["x"], labels)
    return convert_lightgbm(model, initial_types=ports(columns, "onnxmltools.convert"))


def xgboost(columns: Columns, labels: Array) -> Any:
    from onnxmltools import convert_xgboost
    from xgboost import XGBClassifier

    model = XGBClassifier(n_jobs=1).fit(columns["x"], labels)
    return convert_xgboost(model, initial_types=ports(columns, "onnxmltools.convert"))


def entries_for(
    name: str, train: Callable[[Columns, Array], Any], data: Callable[[], tuple[Columns, Array]]
) -> dict[str, Entry]:
    """Trained on three rows in four. One entry takes rows one by one, and one takes 2,000."""

    def export(path: Path) -> None:
        columns, labels = data()
        seen = np.arange(len(labels)) % 4 != 0
        model = train({key: x[seen] for key, x in columns.items()}, labels[seen])
        path.write_bytes(model.SerializeToString())

    def calls(count: int, rows: int) -> list[Feeds]:
        columns, labels = data()
        picks = np.random.default_rng(0).integers(len(labels), size=(count, rows))
        return [{key: x[pick] for key, x in columns.items()} for pick in picks]

    path = functools.partial(made, name, export)
    return {
        f"{name}-row": Entry(path, each(lambda: calls(200, 1))),
        f"{name}-batch": Entry(path, each(lambda: calls(1, 2000))),
    }


GROUP = "Classical models"
ENTRIES = {
    **entries_for("sklearn-text", text_pipeline, docstrings),
    **entries_for("sklearn-forest", forest_pipeline, patients),
    **entries_for("sklearn-svm", support_vector_machine, digits),
    **entries_for("lightgbm", light_gbm, digits),
    **entries_for("xgboost", xgboost, tumours_with_gaps),
}
