from linnet.backend import LinnetRep as OnnxRuntimeBackendRep

__all__ = ["OnnxRuntimeBackendRep"]
