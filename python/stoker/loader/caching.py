"""Keeps a loader's cache from one epoch to the next."""

from stoker._util.cache_store import CacheStore, open_store
from stoker._util.warn import warn
from stoker.plan.plan import Plan
from stoker.plan.settings import FetchSpec
from stoker.plan.tree import native_fields

# A cache in which replaced entries take more than this share of the budget is opened anew.
_MOST_WASTE = 0.5


class CacheOwner:
    def __init__(self) -> None:
        self.store: CacheStore | None = None
        self._options: tuple[int, str | None] = (0, None)
        self._recipes: set[int] = set()
        self._idle_reason = ""

    def is_outdated(self, spec: FetchSpec, plan: Plan) -> bool:
        """Whether the options have changed, or the store's room goes to what is of no more use."""
        if self._options != (spec.cache_bytes, spec.cache_dir):
            return True
        if self.store is None:
            return False
        recipes, self._recipes = self._recipes, _recipes_of(plan)
        is_wasted = self.store.core.wasted > _MOST_WASTE * self.store.budget
        return is_wasted or not recipes <= self._recipes

    def reopen(self, spec: FetchSpec, plan: Plan) -> None:
        """A cache in memory starts empty. In a folder, what was in use may now be evicted."""
        self.store, self._options = None, (0, None)
        if spec.cache_bytes:
            self.store = open_store(spec.cache_bytes, spec.cache_dir)
            self._recipes = _recipes_of(plan)
        self._options = spec.cache_bytes, spec.cache_dir

    def warn_if_idle(self, plan: Plan, *, went_unused: bool) -> None:
        """`went_unused` says that batches have been loaded without a look at the cache."""
        if self.store is None or self._recipes or (plan.defers_pictures and not went_unused):
            return
        if any(field.column.is_remote for field in native_fields(plan.tree)):
            return
        if plan.defers_pictures:
            reason = "this dataset has opened no JPEG or PNG file with Pillow"
        elif plan.layout is None:
            reason = f"pictures are not deferred ({plan.why_not_deferred}), and {plan.reasons[0]}"
        else:
            reason = "this dataset has no picture files to decode"
        if reason != self._idle_reason:
            self._idle_reason = reason
            warn(f"the cache has no effect: it holds decoded pictures, and {reason}")


def _recipes_of(plan: Plan) -> set[int]:
    return {recipe for field in native_fields(plan.tree) for recipe in field.column.recipes}
