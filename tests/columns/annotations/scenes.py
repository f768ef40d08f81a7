"""Small annotated pictures, as stoker's columns and as torchvision's samples."""

import itertools
from unittest import mock

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as F

import stoker
from tests.support import picture


class Scenes:
    """Pictures of different sizes with masks, boxes, labels and points. Sample 1 has no objects."""

    def __init__(self, root, count=6):
        self.pictures, self.masks, self.corners, self.points, self.labels = [], [], [], [], []
        for number in range(count):
            random = np.random.default_rng(number)
            width, height = (int(side) for side in random.integers(24, 70, 2))
            self.pictures.append(root / f"{number}.{'png' if number % 3 else 'jpg'}")
            picture(number, width, height).save(self.pictures[-1])
            mask = Image.fromarray(random.integers(1, 21, (height, width), np.uint8))
            mask.putpalette(random.integers(0, 256, 768).tolist())
            self.masks.append(root / f"mask{number}.png")
            mask.save(self.masks[-1])
            objects = 0 if number == 1 else int(random.integers(1, 7))
            ends = np.sort(random.random((objects, 2, 2)), axis=1) * (width, height)
            self.corners.append(ends.reshape(-1, 4))
            self.points.append(random.random((objects, 3, 2)) * (width, height))
            self.labels.append(np.arange(objects) + 10 * number)

    def __len__(self):
        return len(self.pictures)

    def boxes(self, index, format, dtype):
        corners = torch.from_numpy(self.corners[index].astype(dtype))
        return F.convert_bounding_box_format(corners, "XYXY", format).numpy()

    def columns(self, format="XYXY", dtype=np.float32, fill=0):
        boxes = [self.boxes(index, format, dtype) for index in range(len(self))]
        return {
            "image": stoker.Images(self.pictures),
            "mask": stoker.Masks(self.masks, fill=fill),
            "boxes": stoker.Boxes(stoker.Ragged.from_sequences(boxes), format=format),
            "points": stoker.KeyPoints([points.astype(dtype) for points in self.points]),
            "labels": stoker.Ragged.from_sequences(self.labels),
        }

    def dataset(self, recipe, **options):
        return stoker.ArrayDataset(self.columns(**options), transform=recipe)

    def sample(self, index, format="XYXY", dtype=np.float32):
        """What a dataset written for v2 would hand its transform."""
        image = Image.open(self.pictures[index]).convert("RGB")
        size = image.height, image.width
        boxes = self.boxes(index, format, dtype)
        return {
            "image": image,
            "mask": tv_tensors.Mask(np.array(Image.open(self.masks[index]))),
            "boxes": tv_tensors.BoundingBoxes(boxes, format=format, canvas_size=size),
            "points": tv_tensors.KeyPoints(self.points[index].astype(dtype), canvas_size=size),
            "labels": torch.from_numpy(self.labels[index]),
        }


def assert_equal(ours, theirs, tolerance=0):
    """The same fields, dtypes and values. Only boxes and points may differ by `tolerance`."""
    assert list(ours) == list(theirs)
    for key in theirs:
        one, other = np.asarray(ours[key]), np.asarray(theirs[key])
        assert (one.dtype, one.shape) == (other.dtype, other.shape), key
        slack = tolerance if key in ("boxes", "points") else 0
        np.testing.assert_allclose(one, other, rtol=0, atol=slack, err_msg=key)


def assert_equal_but_for_ties(mask, warp_in_v2):
    """Which neighbour torch takes at a tie depends on the CPU, so its grid is nudged each way."""
    found = np.zeros(mask.shape, bool)
    for nudge in itertools.product((-1e-5, 1e-5), repeat=2):

        def sample(image, grid, nudge=nudge, **options):
            return torch.nn.functional.grid_sample(image, grid + torch.tensor(nudge), **options)

        with mock.patch.object(F._geometry, "grid_sample", sample):
            found |= np.asarray(mask) == np.asarray(warp_in_v2())
    assert found.all()


def is_native(dataset, **options):
    return stoker.DataLoader(dataset, collate_fn=stoker.PadCollate(), **options).explain().native
