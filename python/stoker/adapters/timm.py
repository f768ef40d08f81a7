"""timm: its seeding hook, and its conversions of pictures to tensors."""

from stoker.samplers.seeding import SEEDING_HOOKS
from stoker.transforms.recognition import SAME_ON_PICTURES

SEEDING_HOOKS.add(lambda module, keywords: 0, "timm.data.loader._worker_init")
SAME_ON_PICTURES.add("ToTensor", "timm.data.transforms.MaybeToTensor")
SAME_ON_PICTURES.add("PILToTensor", "timm.data.transforms.MaybePILToTensor")
