"""Linnet under ONNX Runtime's name. `linnet.compat` puts this folder's parent on the path."""

import sys

from linnet import compat

compat._fill(sys.modules[__name__])
