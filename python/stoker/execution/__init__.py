"""Runs a plan: in the calling thread, on Rust threads, on Python threads or in processes."""
