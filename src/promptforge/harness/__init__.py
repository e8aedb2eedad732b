"""Runs a core: performs its effects, and keeps the record."""
