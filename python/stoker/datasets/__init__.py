"""Datasets, and the columns that native ones are made of."""
