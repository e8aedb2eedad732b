"""Choosing models, and talking to them."""
