"""Rewrites a program's prose to raise an eval's score, and proves the gain on rows that the search never saw."""
