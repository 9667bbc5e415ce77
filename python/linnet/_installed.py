"""The plugins that their makers' wheels have installed."""

import pathlib
import sys

_PACKAGES = ("onnxruntime_ep_*", "onnxruntime_qnn")
_SUFFIX = {"win32": "dll", "darwin": "dylib"}.get(sys.platform, "so")


def installed_plugins() -> list[str]:
    """Their libraries. Nothing is imported or loaded."""
    folders = (pathlib.Path(entry) for entry in sys.path if entry)
    found: dict[str, str] = {}
    for folder in filter(pathlib.Path.is_absolute, folders):
        for package in _PACKAGES:
            for path in sorted(folder.glob(f"{package}/*onnxruntime_providers_*.{_SUFFIX}")):
                found.setdefault(path.name, str(path))
    return [path for name, path in found.items() if "providers_shared" not in name]
