"""The `krm` script, which becomes the wheel's program. It is outside the package, so that it need
not import NumPy."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), ".kermes.mesonpy.libs", "krm")
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["krm", *sys.argv[1:]])
