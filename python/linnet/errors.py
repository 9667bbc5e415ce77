"""The exceptions. Each has the library's message, and the name that ONNX Runtime gives it."""


class Error(RuntimeError):
    """Any failure in Linnet."""


class InvalidArgument(Error, ValueError):
    """A wrong input, option or call."""


class NotFound(InvalidArgument):
    """There is no input, output, axis or device of that name."""


class NoSuchFile(Error, FileNotFoundError):
    """The model, its external data or a provider's library is missing."""


class InvalidProtobuf(Error):
    """The bytes are not ONNX, or are cut off."""


class Fail(Error):
    """The arguments were fine, but the work could not be done."""


class FileError(Fail, OSError):
    """A file could not be read."""


class InvalidGraph(Fail):
    """The model breaks ONNX's rules."""


class Unsupported(Fail):
    """The model or call is valid, but Linnet cannot run it."""


class OutOfMemory(Fail, MemoryError):
    """The system, a device or an allocator's limit refused memory."""


class DeviceError(Fail):
    """A provider or its driver failed."""


class Stopped(Fail):
    """A run or a load was ended on request, or at its time limit."""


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


def _class_of(code: int) -> type[Error]:
    return _BY_CODE.get(code, Fail)
