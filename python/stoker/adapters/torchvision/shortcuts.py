"""Cheaper ways through torchvision's commonest random steps, with their very draws.

Once the pixel work is deferred, a random crop and a flip spend most of their time on
making tensors of one number, and on finding out that their input is a PIL image.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from stoker.adapters.pillow import verification
from stoker.adapters.torchvision.transforms import Theirs
from stoker.transforms import recognition
from stoker.transforms.arguments import PILLOW_FILTERS, filter_name
from stoker.transforms.descriptions import Input, NotNativeError
from stoker.transforms.forms import PICTURE, TENSOR

_CROP_ATTEMPTS = 10


class Draws:
    """Draws numbers as torch does, by default from its global generator."""

    def __init__(self, generator: torch.Generator | None = None) -> None:
        self._generator = generator
        # Tensors from inference mode could not be refilled outside it.
        with torch.inference_mode(False):
            self._real = torch.empty(1, dtype=torch.float32, device="cpu")
            self._integer = torch.empty(1, dtype=torch.int64, device="cpu")

    def uniform(self, low: float, high: float) -> float:
        return self._real.uniform_(low, high, generator=self._generator).item()

    def log_uniform(self, low: float, high: float) -> float:
        return self._real.uniform_(low, high, generator=self._generator).exp_().item()

    def up_to(self, most: int) -> int:
        return int(self._integer.random_(0, most + 1, generator=self._generator).item())


Apply = Callable[[Image.Image, Draws], Image.Image]


class Shortcut(NamedTuple):
    step: Theirs
    apply: Apply

    def run(self, image: Image.Image, draws: Draws) -> Image.Image:
        if (key := (type(self.step),)) in verification.proven:
            return self.apply(image, draws)
        if key in verification.rejected:
            return self.step(image)  # type: ignore[no-any-return]
        twin = torch.Generator().set_state(torch.get_rng_state())
        theirs: Image.Image = self.step(image)
        ours = self.apply(image, Draws(twin))
        if torch.equal(twin.get_state(), torch.get_rng_state()) and (
            ours.tobytes() == theirs.tobytes()
        ):
            verification.record(key, True)
        else:
            # No cause for a warning, since another thread may have drawn meanwhile.
            verification.rejected.add(key)
        return theirs


def find(step: Theirs) -> Shortcut | None:
    """The shortcut for a step as it is set now, if it has one."""
    make = _MAKERS.get(type(step).__name__)
    if make is None or not type(step).__module__.startswith("torchvision.transforms."):
        return None
    if torch.get_default_dtype() is not torch.float32 or torch.get_default_device().type != "cpu":
        return None
    try:
        # This refuses a step that is patched, or has hooks or settings out of the ordinary.
        recognition.describe(step, Input(PICTURE, "RGB", TENSOR))
    except NotNativeError:
        return None
    apply = make(step)
    return None if apply is None else Shortcut(step, apply)


def _flip(step: Theirs) -> Apply:
    chance = float(np.float32(step.p))

    def flip(image: Image.Image, draws: Draws) -> Image.Image:
        is_due = draws.uniform(0.0, 1.0) < chance
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if is_due else image

    return flip


def _resized_crop(step: Theirs) -> Apply | None:
    name, scale, ratio = filter_name(step.interpolation), step.scale, step.ratio
    has_two_sides = isinstance(step.size, tuple | list) and len(step.size) == 2
    if name not in PILLOW_FILTERS or step.antialias is not True or not has_two_sides:
        return None
    size, resample = (step.size[1], step.size[0]), PILLOW_FILTERS.index(name)
    # v2 takes the logarithms once, as it is made.
    logs = getattr(step, "_log_ratio", None)
    low, high = (torch.tensor(ratio).log() if logs is None else logs).tolist()

    def draw_box(width: int, height: int, draws: Draws) -> tuple[int, int, int, int]:
        for _ in range(_CROP_ATTEMPTS):
            area = width * height * draws.uniform(scale[0], scale[1])
            aspect = draws.log_uniform(low, high)
            across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if 0 < across <= width and 0 < down <= height:
                top, left = draws.up_to(height - down), draws.up_to(width - across)
                return left, top, left + across, top + down
        # The middle, in the nearest shape that is allowed.
        across = round(height * max(ratio)) if width / height > max(ratio) else width
        down = round(width / min(ratio)) if width / height < min(ratio) else height
        top, left = (height - down) // 2, (width - across) // 2
        return left, top, left + across, top + down

    return lambda image, draws: image.crop(draw_box(*image.size, draws)).resize(size, resample)


_MAKERS: dict[str, Callable[[Theirs], Apply | None]] = {
    "RandomHorizontalFlip": _flip,
    "RandomResizedCrop": _resized_crop,
}
