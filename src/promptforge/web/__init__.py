"""Fetching and searching the web."""
