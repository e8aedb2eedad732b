"""The groups that come from Git. Each is cloned once, into our own cache, when it is first needed."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from promptforge.base.folders import cache_folder
from promptforge.config.vibe import Group
from promptforge.contract.errors import PromptError


def clones_folder() -> Path:
    return cache_folder() / "groups"


def clone_of(group: Group) -> Path:
    """Where the clone is, or will be. Groups that differ only in their subfolder share one."""
    return clones_folder() / hashlib.sha256(f"{group.git}\n{group.ref}".encode()).hexdigest()[:16]


def ensure_clone(group: Group) -> Path:
    if (clone := clone_of(group)).exists():
        return clone
    try:
        clones_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=clones_folder()) as scratch:  # half a clone is never seen
            _git(group, scratch, "clone", *([] if group.ref else ["--depth=1"]), "--", group.git or "", "clone")
            if group.ref:
                _git(group, f"{scratch}/clone", "checkout", group.ref, "--")
            with suppress(OSError):  # another run got there first
                Path(scratch, "clone").rename(clone)
    except OSError as error:
        raise PromptError("Config", f"Group '{group.name}': cannot clone it: {error}") from None
    return clone


def _git(group: Group, folder: str, *words: str) -> None:
    if not shutil.which("git"):
        raise PromptError("Config", f"Group '{group.name}': it needs git, which is not installed")
    # Under a Git hook, variables such as GIT_DIR would point these commands at the user's own repository.
    local = subprocess.run(["git", "rev-parse", "--local-env-vars"], capture_output=True, text=True).stdout.split()
    env = {name: value for name, value in os.environ.items() if name not in local}
    done = subprocess.run(["git", *words], cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        detail = done.stderr.decode(errors="replace").strip()
        raise PromptError("Config", f"Group '{group.name}': git {words[0]} failed.", detail=detail)
