"""Searches the files that a run was given, by words and by meaning."""
