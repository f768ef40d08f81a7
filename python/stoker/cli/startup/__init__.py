"""The folder that `stoker run` puts on PYTHONPATH, so that Python runs its `sitecustomize`."""
