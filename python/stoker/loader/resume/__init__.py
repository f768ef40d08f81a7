"""Saves where a loader stands, and goes on from there."""
