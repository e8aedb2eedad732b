"""A run as a YAML file, kept in git and replayed as a test.

`writing.py` turns a `Recording` into the file's text, `reading.py` turns it back, and `shapes.py` has the file's keys.
"""
