"""Performs the commands and system effects that a pipeline asks for."""
