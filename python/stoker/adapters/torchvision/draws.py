"""Random numbers from torch's generator, drawn as torchvision draws them but with fewer calls."""

import math
from collections.abc import Sequence

import torch

_CROP_ATTEMPTS = 10


class Draws:
    """Draws from `generator`, by default the global one. It serves one thread."""

    def __init__(self, generator: torch.Generator | None = None) -> None:
        self._generator = generator
        # Tensors from inference mode could not be refilled outside it.
        with torch.inference_mode(False):
            self._real = torch.empty(1, dtype=torch.float32, device="cpu")
            self._integer = torch.empty(1, dtype=torch.int64, device="cpu")
        # Reading through these takes a tenth of the time of `item()`.
        self._reals, self._integers = self._real.numpy().data, self._integer.numpy().data

    def uniform(self, low: float, high: float) -> float:
        self._real.uniform_(low, high, generator=self._generator)
        return self._reals[0]

    def log_uniform(self, low: float, high: float) -> float:
        self._real.uniform_(low, high, generator=self._generator).exp_()
        return self._reals[0]

    def up_to(self, most: int) -> int:
        self._integer.random_(0, most + 1, generator=self._generator)
        return self._integers[0]

    def order(self, count: int) -> list[int]:
        return torch.randperm(count, generator=self._generator).tolist()

    def crop(
        self,
        size: tuple[int, int],
        scale: Sequence[float],
        ratio: Sequence[float],
        log_ratio: Sequence[float],
    ) -> tuple[int, int, int, int]:
        """The top, left, height and width that `RandomResizedCrop` takes from a picture."""
        width, height = size
        for _ in range(_CROP_ATTEMPTS):
            area = width * height * self.uniform(scale[0], scale[1])
            aspect = self.log_uniform(log_ratio[0], log_ratio[1])
            across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if 0 < across <= width and 0 < down <= height:
                return self.up_to(height - down), self.up_to(width - across), down, across
        # The middle, in the nearest shape that is allowed.
        across = round(height * max(ratio)) if width / height > max(ratio) else width
        down = round(width / min(ratio)) if width / height < min(ratio) else height
        return (height - down) // 2, (width - across) // 2, down, across
