"""Running models with subgraphs, and comparing them with ONNX Runtime."""

import numpy as np
import pytest

from tests.support import session, text_model
from tools import native

X = np.arange(12, dtype=np.float32).reshape(3, 4) - 5


def failure(text, **feeds):
    with pytest.raises(native.LinnetError) as caught:
        session(text_model(text)).run(feeds)
    return str(caught.value)
