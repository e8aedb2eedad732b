"""Runs one file over a data set, here or through Temporal."""
