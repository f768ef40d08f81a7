"""Runs the steps that follow collation: the channels-last layout, and `batch_transform`."""

from stoker._util.nested import leaves_of
from stoker._util.tensors import is_plain, is_tensor, to_tensor
from stoker._util.types import Batch
from stoker.collate import context
from stoker.collate.channels_last import with_channels_last
from stoker.plan.plan import Plan
from stoker.plan.steps import BatchTransform


class BatchSteps:
    """The steps of a plan, for batches that are in Python's hands."""

    def __init__(self, plan: Plan, loader_context: context.Context, key: tuple[int, int]) -> None:
        self._transform, self._channels_last = plan.batch_transform, plan.channels_last
        # A `collate_fn` may return the dataset's own memory.
        self._owns_batches = plan.collate.is_by_field
        self._wrap = plan.collate.rules.wrap or to_tensor
        self._context, self._key = loader_context, key

    def __call__(self, batch: Batch, position: int) -> Batch:
        """The finished batch. `position` samples of the epoch come before it."""
        token = context.current.set(self._context)
        try:
            batch = self._laid_out(batch)
            return batch if self._transform is None else self._run(self._transform, batch, position)
        except StopIteration as error:
            # It would end the epoch silently.
            raise RuntimeError("batch_transform raised StopIteration") from error
        finally:
            context.current.reset(token)

    def _laid_out(self, batch: Batch) -> Batch:
        return with_channels_last(batch, self._wrap) if self._channels_last else batch

    def _run(self, transform: BatchTransform, batch: Batch, position: int) -> Batch:
        if transform.mixer is None or _holds_special_tensors(batch):
            return self._laid_out(transform.function(batch))
        key, engine = (*self._key, position), self._context.engine
        return transform.mixer.mix(batch, key, engine, in_place=self._owns_batches, wrap=self._wrap)


def _holds_special_tensors(batch: Batch) -> bool:
    """Whether a tensor is on a device, or of a class such as a mask, which has rules of its own."""
    return any(
        is_tensor(leaf) and not (type(leaf).__name__ == "Tensor" and is_plain(leaf))
        for _, leaf in leaves_of(batch)
    )
