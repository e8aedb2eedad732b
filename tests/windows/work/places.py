import json
from pathlib import Path


def here() -> str:
    """Name the working folder, natively, with slashes and in JSON."""
    folder = Path.cwd()
    return f"{folder} {folder.as_posix()} {json.dumps({'folder': str(folder)})}"
