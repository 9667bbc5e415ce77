import os

# Before ONNX Runtime is loaded, here or in a child process. The tests and benchmarks import this.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
