"""Runs several files and models over one data set, and says which is better."""
