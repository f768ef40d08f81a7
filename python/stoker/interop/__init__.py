"""Reads torch's and torchvision's objects.

Most modules of this package import torch, so they are loaded only once the user has done so.
"""

import sys
from typing import Any


def torch_is_loaded() -> bool:
    # The attribute tells a finished import from one that is under way or blocked.
    return hasattr(sys.modules.get("torch"), "utils")


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))
