"""What worker threads and worker processes have in common."""
