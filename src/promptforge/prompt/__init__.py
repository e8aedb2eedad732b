"""Reads a PromptForge file into a tree."""
