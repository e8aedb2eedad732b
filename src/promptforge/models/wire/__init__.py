"""The wire formats. Each module turns a round into a body, and reads the streamed reply. None does I/O."""
