"""Turns lists of samples into batches."""
