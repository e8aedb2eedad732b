"""Where each eval's latest figures are kept for the viewer. The next eval replaces them, so they are no record."""

import re
from pathlib import Path

from promptforge.base.folders import data_folder

_GROUP = re.compile(r"eval-[0-9a-f]+")


def summary_path(group: str) -> Path:
    return data_folder() / "evals" / f"{group}.json"


def read_summary(group: str) -> bytes | None:
    """Its JSON. None if that eval has never reached its end."""
    try:
        return summary_path(group).read_bytes() if _GROUP.fullmatch(group) else None
    except OSError:
        return None
