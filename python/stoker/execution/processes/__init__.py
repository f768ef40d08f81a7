"""Python workers in processes."""
