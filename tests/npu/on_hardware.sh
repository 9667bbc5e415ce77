#!/bin/sh
# Builds Linnet, and checks the provider on this machine's NPU. It fails if there is none.
set -eu
cd "$(dirname "$0")/../.."

make .venv/test.installed
make build CMAKE_FLAGS="-DLINNET_PYTHON=ON -DPython_EXECUTABLE=$PWD/.venv/bin/python"
build/linnet devices
build/linnet run examples/digits.onnx --random-inputs --dim batch=1 --device npu
LINNET_NPU=1 .venv/bin/python -m pytest --tb=short tests/npu "$@"
