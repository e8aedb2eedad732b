"""Vibe Action pipelines: reading, checking and running them, without any I/O."""
