"""usage: python -m kermes.tinygrad [SCRIPT | -m MODULE] [ARGUMENT...]

Runs an unmodified tinygrad program on Kermes."""

import os
import runpy
import sys

match sys.argv[1:]:
    case ["-m", module, *_]:
        del sys.argv[:2]
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    case [script, *_] if not script.startswith("-"):
        del sys.argv[0]
        sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
        runpy.run_path(script, run_name="__main__")
    case _:
        sys.exit(__doc__)
