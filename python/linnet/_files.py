"""The files that a session was loaded from, so that a rebuilt one is of the same model."""

from __future__ import annotations

import dataclasses
import hashlib
import os

from linnet.errors import FileError

_KEPT_BYTES = 4 << 20  # a model up to this size is kept, and so outlives its file
_PIECE = 1 << 20


def _stamp(about: os.stat_result) -> str:
    """As in linnet_info."""
    return f"{about.st_ino} {about.st_size} {about.st_mtime_ns} {about.st_ctime_ns}"


def _changed(path: str) -> FileError:
    return FileError(f"{path}: the file has changed since the session loaded it")


def _checksum(path: str, stamp: str) -> str:
    total = hashlib.sha256()
    with open(path, "rb") as file:
        while _stamp(os.fstat(file.fileno())) == stamp:
            if not (piece := file.read(_PIECE)) and _stamp(os.fstat(file.fileno())) == stamp:
                return total.hexdigest()
            total.update(piece)
    raise _changed(path)


@dataclasses.dataclass
class Files:
    stamps: dict[str, str]  # by path
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)
    model: bytes | None = None

    def keep_if_small(self, path: str) -> None:
        try:
            with open(path, "rb") as file:
                if os.fstat(file.fileno()).st_size > _KEPT_BYTES:
                    return
                model = file.read()
                if _stamp(os.fstat(file.fileno())) == self.stamps[path]:
                    self.model = model
        except OSError:
            return

    def is_intact(self, path: str) -> bool:
        try:
            return _stamp(os.stat(path)) == self.stamps[path]
        except OSError:
            return False

    def without(self, path: str) -> Files:
        stamps = {name: stamp for name, stamp in self.stamps.items() if name != path}
        return Files(
            stamps, {name: self.checksums[name] for name in stamps & self.checksums.keys()}
        )

    def portable(self) -> dict[str, dict[str, str]]:
        """With checksums, since a copy on another machine has other stamps."""
        for path in self.stamps.keys() - self.checksums.keys():
            self.checksums[path] = _checksum(path, self.stamps[path])
        return {"stamps": self.stamps, "checksums": self.checksums}

    def expect(self, earlier: Files) -> None:
        """Refuses files that differ from those of an earlier load."""
        self.checksums = dict(earlier.checksums)
        for path, stamp in self.stamps.items():
            known = earlier.checksums.get(path)
            if stamp != earlier.stamps.get(path) and not (
                known and known == _checksum(path, stamp)
            ):
                raise _changed(path)
