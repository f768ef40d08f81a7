"""Measures a loader from outside."""
