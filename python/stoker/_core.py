"""Imported only where the compiled `_core` is missing, since Python prefers an extension module.

It also gives import-linter, which sees only Python files, a module to place in the layers.
"""

raise ImportError("stoker's extension is not built for this Python: run `pip install .`")
