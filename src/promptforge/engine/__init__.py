"""Runs a parsed prompt. Does no I/O."""
