"""Turns the arguments of a loader into a plan: a tree of fields, then batch steps."""
