"""The orders in which samples are visited."""
