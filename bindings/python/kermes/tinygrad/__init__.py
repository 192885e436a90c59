"""Importing this gives tinygrad the device KRM, and makes it the default unless DEV names one."""

import sys

from tinygrad.helpers import DEV

from kermes.tinygrad import device
from kermes.tinygrad.device import as_array

__all__ = ["as_array"]

# tinygrad has no registry of devices: it imports a module of this name.
sys.modules["tinygrad.runtime.ops_krm"] = device
if not DEV.device:
    DEV.value = "KRM"
