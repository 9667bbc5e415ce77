"""The `linnet` command, which is a program of its own inside the package."""

import os
import signal
import sys

from linnet import _core


def main() -> None:
    program = os.path.join(os.path.dirname(_core.__file__), "bin", "linnet")
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["linnet", *sys.argv[1:]])


if __name__ == "__main__":
    main()
