"""Reads v2's MixUp and CutMix, and a RandomChoice of them."""

import sys

import torch

from stoker import transforms as T
from stoker.adapters.torchvision.transforms import Theirs
from stoker.transforms.base import Transform
from stoker.transforms.descriptions import NotNativeError
from stoker.transforms.mixing import MIXING_READERS
from stoker.transforms.recognition import LIBRARIES, members


def _read(step: Theirs) -> Transform:
    name, library = type(step).__name__, LIBRARIES.get("torchvision")
    if name not in ("MixUp", "CutMix", "RandomChoice") or library is None:
        raise NotNativeError("is Python code")
    library.check(step)
    try:
        if name == "RandomChoice":
            return T.RandomChoice(members(step), step.p)
        # v2 draws from the distribution that it made of `alpha`, and never looks at that again.
        beta, getter = step._dist, step._labels_getter
        if type(beta) is not torch.distributions.Beta or beta.concentration0 != beta.concentration1:
            raise NotNativeError("draws from a distribution of its own")
        default = sys.modules["torchvision.transforms.v2._utils"]._find_labels_default_heuristic
        return (T.MixUp if name == "MixUp" else T.CutMix)(
            alpha=float(beta.concentration1),
            num_classes=step.num_classes,
            labels_getter="default" if getter is default else getter,
        )
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        # Run as written, the step works all the same or raises its own error.
        raise NotNativeError(f"is not native here: {error}") from error


MIXING_READERS.add(_read, "torchvision")
