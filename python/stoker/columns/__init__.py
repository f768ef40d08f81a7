"""Columns: sequences of samples that the core reads, such as array rows and pictures."""
