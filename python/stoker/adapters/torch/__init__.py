"""torch: its datasets, samplers, collation and workers."""
