"""The `linnet` command, which is a program of its own inside the package."""

import os
import signal
import subprocess
import sys

from linnet import _core
from linnet._installed import installed_plugins


def _offer_plugins(package: str) -> None:
    """The command loads what is on this path only if a device is wanted, and in this order."""
    if plugins := installed_plugins():
        own = os.path.join(package, "providers" if sys.platform == "win32" else "lib/providers")
        places = [os.environ.get("LINNET_PROVIDER_PATH"), own]
        os.environ["LINNET_PROVIDER_PATH"] = os.pathsep.join(filter(None, [*places, *plugins]))


def main() -> None:
    package = os.path.dirname(_core.__file__)
    _offer_plugins(package)
    if sys.platform == "win32":
        # There is no exec, and Ctrl-C is for the program to answer.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.exit(subprocess.call([os.path.join(package, "linnet.exe"), *sys.argv[1:]]))
    program = os.path.join(package, "bin", "linnet")
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["linnet", *sys.argv[1:]])


if __name__ == "__main__":
    main()
