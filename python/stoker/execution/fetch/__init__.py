"""Makes one batch from its indices, wherever an executor runs it."""
