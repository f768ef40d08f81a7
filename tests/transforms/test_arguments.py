"""Constructors take, show and refuse what torchvision's do."""

import inspect
import pickle

import pytest
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from stoker import transforms as T

GOOD = [
    ("Resize", (5, 3, 9)),
    ("CenterCrop", ([5],)),
    ("FiveCrop", (5,)),
    ("TenCrop", ((5, 6), True)),
    ("RandomResizedCrop", (5,)),
    ("RandomCrop", ([5, 6], 2)),
    ("Pad", ((1, 2), 3, "edge")),
    ("RandomHorizontalFlip", ()),
    ("RandomVerticalFlip", (0.1,)),
    ("RandomRotation", (5,)),
    ("RandomRotation", (5, 2, True, (1, 2), None)),
    ("RandomAffine", (5,)),
    ("RandomAffine", (5, (0.1, 0.2), (1, 2), 3, 2, 7, (1, 2))),
    ("Grayscale", ()),
    ("RandomGrayscale", ()),
    ("ColorJitter", (2, (1, 1), 0.5, 0.1)),
    ("GaussianBlur", (3, 1.5)),
    ("RandAugment", ()),
    ("TrivialAugmentWide", ()),
    ("AutoAugment", ()),
    ("AutoAugment", (v1.AutoAugmentPolicy.SVHN, v1.InterpolationMode.BILINEAR, 9)),
    ("AugMix", (5, 2)),
    ("RandomSolarize", (128,)),
    ("RandomPosterize", (4, 0.1)),
    ("RandomAdjustSharpness", (2,)),
    ("RandomAutocontrast", ()),
    ("RandomEqualize", ()),
    ("RandomInvert", ()),
    ("RandomPerspective", (0.2, 0.3, 3, None)),
    ("RandomPhotometricDistort", ()),
    ("RandomOrder", ([abs, len],)),
    ("RandomZoomOut", (3,)),
    ("RandomIoUCrop", ()),
    ("SanitizeBoundingBoxes", (2,)),
    ("RandomErasing", ()),
    ("Normalize", ([0.5], [2])),
    ("ToTensor", ()),
    ("PILToTensor", ()),
    ("ToImage", ()),
    ("ToDtype", (torch.float16, True)),
    ("ConvertImageDtype", (torch.float16,)),
    ("Lambda", (abs,)),
    ("Compose", ([abs, len],)),
    ("RandomApply", ([abs], 0.2)),
    ("RandomChoice", ([abs], [1])),
]
# Versions of torchvision differ in whether these keep `interpolation` as text.
SCALING = [("ScaleJitter", ((5, 6),)), ("RandomShortestSize", (5, 9))]
BAD = [
    ("Resize", (2.5,)),
    ("Resize", (None,)),
    ("Resize", ((1, 2, 3),)),
    ("CenterCrop", ((1, 2, 3),)),
    ("FiveCrop", ((1, 2, 3),)),
    ("RandomResizedCrop", (5, 0.5)),
    ("Pad", ("1",)),
    ("Pad", ((1, 2, 3),)),
    ("Pad", (1, "red")),
    ("Pad", (1, 0, "wrap")),
    ("RandomRotation", (-1,)),
    ("RandomRotation", ((1, 2, 3),)),
    ("RandomRotation", (1, 0, False, 5)),
    ("RandomAffine", (1, (0, 2))),
    ("RandomAffine", (1, None, (0, 1))),
    ("RandomAffine", (1, None, None, (1, 2, 3))),
    ("ColorJitter", (-1,)),
    ("ColorJitter", ((1, 2, 3),)),
    ("ColorJitter", (0, 0, 0, 0.6)),
    ("GaussianBlur", (4,)),
    ("GaussianBlur", (3, 0)),
    ("GaussianBlur", (3, (2, 1))),
    ("RandomErasing", (2,)),
    ("RandomErasing", (1, (0, 2))),
    ("RandomErasing", (1, (0, 1), (1, 2), "noise")),
    ("RandomErasing", (1, (0, 1), (1, 2), None)),
    ("AugMix", (11,)),
    ("RandomOrder", (abs,)),
    ("RandomZoomOut", (0, (0.5, 2))),
    ("SanitizeBoundingBoxes", (0,)),
    ("Lambda", (1,)),
    ("RandomChoice", ([abs], 1)),
]


def reference(name):
    return getattr(v1, name, None) or getattr(v2, name)


def test_every_transform_is_covered():
    # These have keyword arguments alone or no peer, and tests of their own.
    covered = {name for name, _ in GOOD + SCALING} | {"CutMix", "MixUp", "Views"}
    assert covered == set(T.__all__) - {"AutoAugmentPolicy", "InterpolationMode"}


@pytest.mark.parametrize(("name", "arguments"), GOOD)
def test_signature_attributes_repr_and_pickle(name, arguments):
    ours, theirs = getattr(T, name)(*arguments), reference(name)(*arguments)
    assert list(inspect.signature(type(ours)).parameters) == list(
        inspect.signature(type(theirs)).parameters
    )
    public = {
        key: value for key, value in vars(theirs).items() if key[0] != "_" and key != "training"
    }
    assert {key: str(value) for key, value in vars(ours).items()} == {
        key: str(value) for key, value in public.items()
    }
    assert repr(pickle.loads(pickle.dumps(ours))) == repr(theirs)


@pytest.mark.parametrize(("name", "arguments"), SCALING)
def test_the_arguments_of_random_scaling(name, arguments):
    ours, theirs = pickle.loads(pickle.dumps(getattr(T, name)(*arguments))), reference(name)
    assert list(inspect.signature(type(ours)).parameters) == list(
        inspect.signature(theirs).parameters
    )
    expected = vars(theirs(*arguments)) | {"interpolation": T.InterpolationMode.BILINEAR}
    assert vars(ours).items() <= expected.items()


@pytest.mark.parametrize(("name", "arguments"), BAD)
def test_bad_arguments_raise_the_same_type(name, arguments):
    with pytest.raises((TypeError, ValueError)) as expected:
        reference(name)(*arguments)
    with pytest.raises(expected.type):
        getattr(T, name)(*arguments)


def test_a_reversed_range_warns():
    with pytest.warns(UserWarning, match=r"\(min, max\)"):
        T.RandomResizedCrop(5, scale=(1, 0.5))


def test_torchvisions_modes_are_accepted():
    assert T.Resize(5, v1.InterpolationMode.BOX).interpolation is T.InterpolationMode.BOX


def test_get_params_is_not_silently_ignored():
    with pytest.raises(TypeError, match="never be called"):
        type("Crop", (T.RandomCrop,), {"get_params": None})
