"""Decides what runs for a loader, natively or in Python, and where."""
