"""Finds the faults of a prompt or pipeline without running it."""

from promptforge.check.files import check_path, find_files
from promptforge.check.prompts import prompt_findings

__all__ = ["check_path", "find_files", "prompt_findings"]
