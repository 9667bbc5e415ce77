"""The exceptions. Each has the library's message, and the name that ONNX Runtime gives it."""


class Error(RuntimeError):
    """Any failure in Linnet."""


class InvalidArgument(Error, ValueError):
    """A wrong input, option or call."""


class NotFound(InvalidArgument):
    """There is no axis, device or entry of that name."""


class NoSuchFile(Error, FileNotFoundError):
    """The model, its external data or a provider's library is missing."""


class InvalidProtobuf(Error):
    """The bytes are not ONNX, or are cut off."""


class Fail(Error):
    """The arguments were fine, but the work could not be done."""


class FileError(Fail, OSError):
    """A file could not be read."""


class MissingData(NoSuchFile, Fail):
    """It is the model's external data that is missing."""


class NodeFailure(InvalidArgument, Fail):
    """The inputs are what the model declares, but one of its nodes cannot take them."""


class InvalidGraph(Fail):
    """The model breaks ONNX's rules."""


class NotImplemented(Fail):
    """The model or call is valid, but Linnet cannot run it."""


class UnknownOperator(InvalidGraph, NotImplemented):
    """The model has an operator, an attribute or a type that is wrong, or too new."""


class OutOfMemory(Fail, MemoryError):
    """The system, a device or an allocator's limit refused memory."""


class EPFail(Fail):
    """A provider or its driver failed."""


class Stopped(Fail):
    """A run or a load was ended on request, or at its time limit."""


class ModelLoadCanceled(Stopped):
    """It was a load that ended."""


class RuntimeException(Fail):
    """A custom operator or a plugin threw an exception."""


# Only custom operators and plugins give these codes.
class NoModel(Fail): ...


class EngineError(Fail): ...


class ModelLoaded(Fail): ...


class ModelRequiresCompilation(Fail): ...


class DeviceReset(EPFail): ...


Unsupported, DeviceError = NotImplemented, EPFail

_BY_CODE: dict[int, type[Error]] = {
    1: InvalidArgument,
    2: NotFound,
    3: FileError,
    4: InvalidProtobuf,
    5: InvalidGraph,
    6: Unsupported,
    7: OutOfMemory,
    8: DeviceError,
    9: Stopped,
}
_BY_ORT_CODE: dict[int, type[Error]] = {
    1: Fail,
    2: InvalidArgument,
    3: NoSuchFile,
    4: NoModel,
    5: EngineError,
    6: RuntimeException,
    7: InvalidProtobuf,
    8: ModelLoaded,
    9: NotImplemented,
    10: InvalidGraph,
    11: EPFail,
    12: ModelLoadCanceled,
    13: ModelRequiresCompilation,
    14: NotFound,
    15: DeviceReset,
}


def _class_of(code: int, ort_code: int, message: str) -> type[Error]:
    kind = _BY_ORT_CODE.get(ort_code) or _BY_CODE.get(code, Fail)
    is_of_node = kind is InvalidArgument and not ort_code and message.startswith("node '")
    return NodeFailure if is_of_node else kind
