"""Reads files as a git revision has them, and leaves the working tree and the index alone."""

import os
import subprocess
from pathlib import Path

from promptforge.base.paths import relative_path
from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.spec import spelled


class Revision:
    def __init__(self, name: str, folder: Path, limits: Limits) -> None:
        """Raises a usage error unless the repository that holds `folder` has such a commit."""
        self.name, self._folder, self._limits = name, os.path.realpath(folder), limits
        if not name or name.startswith("-") or not name.isprintable():
            raise usage_error(f"{spelled('against')} takes a git revision, such as main or HEAD, not {name!r}")
        found = self._git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        self.commit = found.stdout.decode(errors="replace").strip()
        if found.returncode or not self.commit.isalnum():
            complaint = found.stderr.decode(errors="replace").strip() or None
            hint = None if complaint else "a checkout in CI may have only one commit, so fetch the branch first"
            raise PromptError("Usage", f"git has no revision `{name}` for {self._folder}", detail=complaint, hint=hint)

    def read(self, path: Path) -> str:
        """Raises `PromptError` if the revision has no such text file."""
        name = relative_path(os.path.realpath(path), self._folder)
        found = self._git("cat-file", "blob", f"{self.commit}:./{name}")
        if found.returncode:
            raise PromptError("Parse", f"there is no file {name}")
        if len(found.stdout) > self._limits.file_bytes:
            raise self._limits.exceeded("file_bytes", name)
        try:
            return found.stdout.decode()
        except UnicodeDecodeError:
            raise PromptError("Parse", f"{name} is not UTF-8") from None

    def _git(self, *words: str) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(["git", "-C", self._folder, *words], stdin=subprocess.DEVNULL, capture_output=True)
        except OSError as error:
            raise usage_error(f"{spelled('against')} needs git, which cannot be run: {error.strerror}") from None
