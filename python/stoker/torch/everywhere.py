"""Puts stoker's loader in the place of torch's, for the whole process.

Rebinding the name is not enough. Frameworks ask `isinstance(loader, torch.utils.data.DataLoader)`
and pass over a loader that is not one, so loaders and subclasses that come from torch's own class
must become stoker's too. A metaclass could answer for them, but would conflict with those of users.
"""

import contextlib
import functools
import gc
import inspect
import sys
import weakref
from collections.abc import Callable

from torch.utils import data

from stoker._util.import_hooks import after_import
from stoker._util.text import printable
from stoker.loader.resume.loader import Argument, with_arguments_of
from stoker.torch.loader import DataLoader
from stoker.torch.stateful import StatefulDataLoader
from stoker.torch.subclasses import TORCH_LOADER, AdoptedLoader, Delegate, TorchLoader

# These rebuild a subclass with each attribute that is named as an argument of `DataLoader`. They
# must go by torch's arguments, or a subclass's own `cache` would be passed as stoker's.
_LIGHTNING_MODULES = (
    "lightning.fabric.utilities.data",
    "lightning.pytorch.utilities.data",
    "lightning_fabric.utilities.data",
    "pytorch_lightning.utilities.data",
)


def replace_torch_loader() -> bool:
    """Make `torch.utils.data.DataLoader` stoker's. Returns False if that has been done before."""
    if vars(DataLoader).get("__setstate__") is _set_state:
        return False
    inspect.unwrap(DataLoader.__init__).__kwdefaults__["augmentation"] = "torch"
    _refresh_signature(inspect.unwrap(StatefulDataLoader.__init__))

    for subclass in TORCH_LOADER.__subclasses__():
        if not issubclass(subclass, DataLoader):
            _adopt_subclass(subclass)
    for referrer in gc.get_referrers(TORCH_LOADER):
        if type(referrer) is TORCH_LOADER:
            referrer.__class__ = AdoptedLoader

    for owner, name, value in (
        (TORCH_LOADER, "__init__", _adopting(TORCH_LOADER.__init__)),
        (TORCH_LOADER, "__init_subclass__", classmethod(_init_subclass)),
        (DataLoader, "__init__", _adopting(DataLoader.__init__)),
        (DataLoader, "__setstate__", _set_state),
        (data, "DataLoader", DataLoader),
        (data.dataloader, "DataLoader", DataLoader),
    ):
        setattr(owner, name, value)
    for module in _LIGHTNING_MODULES:
        after_import(module, functools.partial(_keep_torch_loader_in, module))
    return True


def print_plans() -> None:
    """From now on, print each loader's plan to stderr when it is first iterated."""
    printed: weakref.WeakSet[DataLoader[object]] = weakref.WeakSet()
    before_epoch = DataLoader._before_epoch

    def print_plan(loader: DataLoader[object]) -> None:
        before_epoch(loader)
        if loader not in printed:
            printed.add(loader)
            title = printable(f"stoker: loader of {type(loader.dataset).__name__}")
            lines = map(printable, str(loader.explain()).split("\n"))
            # In one write, since ranks share the stream.
            sys.stderr.write(f"{title}: " + "\n".join(lines) + "\n")

    DataLoader._before_epoch = print_plan  # type: ignore[assignment, method-assign]


def _refresh_signature(init: Callable[..., None]) -> None:
    del vars(init)["__signature__"]
    with_arguments_of(DataLoader)(init)


def _adopt_subclass(subclass: type) -> None:
    replaced = (TORCH_LOADER, DataLoader)
    bases = tuple(AdoptedLoader if base in replaced else base for base in subclass.__bases__)
    # Python refuses if that leaves no consistent order of bases. The class then stays as it is.
    with contextlib.suppress(TypeError):
        subclass.__bases__ = bases


def _init_subclass(subclass: type[TorchLoader], /, **keywords: object) -> None:
    super(TORCH_LOADER, subclass).__init_subclass__(**keywords)
    _adopt_subclass(subclass)


def _adopting(init: Callable[..., None]) -> Callable[..., None]:
    """Wrap a loader's `__init__`, so that torch's loaders and their subclasses become stoker's.

    An override would not do: subclasses also call `DataLoader.__init__(self, ...)` by name.
    """

    @functools.wraps(init)
    def adopting_init(self: TorchLoader, /, *args: Argument, **kwargs: Argument) -> None:
        if isinstance(self, AdoptedLoader):
            self._initialize_from(Delegate(*args, **kwargs))
        elif type(self) is TORCH_LOADER:
            # The caller imported the name before it was rebound.
            self.__class__ = DataLoader
            type(self).__init__(self, *args, **kwargs)
        else:
            init(self, *args, **kwargs)

    return adopting_init


def _set_state(loader: TorchLoader, state: dict[str, object]) -> None:
    # A pickle of torch's own loader names the class that is now stoker's.
    if type(loader) is DataLoader and "_driver" not in state:
        loader.__class__ = AdoptedLoader
    vars(loader).update(state)


def _keep_torch_loader_in(module: str) -> None:
    vars(sys.modules[module])["DataLoader"] = TORCH_LOADER
