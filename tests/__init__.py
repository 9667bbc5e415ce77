import tools  # noqa: F401 (it turns ONNX Runtime's telemetry off)
