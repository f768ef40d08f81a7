"""The loader, its iterator and its saved state."""
