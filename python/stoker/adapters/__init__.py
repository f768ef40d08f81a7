"""One module for each foreign library, imported when that library's objects first turn up.

An adapter adds entries to the tables of `stoker._util.registry`. To support another library, write
its module and list it here.
"""

from stoker._util.registry import declare_adapters

# By the library's top-level package.
declare_adapters(
    {
        "accelerate": "stoker.adapters.accelerate",
        "datasets": "stoker.adapters.datasets",
        "lightning": "stoker.adapters.lightning",
        "lightning_fabric": "stoker.adapters.lightning",
        "timm": "stoker.adapters.timm",
        "torch": "stoker.adapters.torch",
        "torchvision": "stoker.adapters.torchvision",
        "transformers": "stoker.adapters.transformers",
    }
)
