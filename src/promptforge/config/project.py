"""A project's `promptforge.toml`, and the user's trust in it.

Trust is kept in the user's own folder, as one small file for each project: the hash of its content, and its path.
"""

import os
from dataclasses import replace
from functools import cached_property
from hashlib import file_digest, sha256
from pathlib import Path

from promptforge.base.atomic import replace_file
from promptforge.base.folders import config_folder, make_private_folder
from promptforge.config.named_code import code_files
from promptforge.config.settings import RECORDS_VARIABLE, Config
from promptforge.config.shapes import ConfigFile
from promptforge.config.tables import laid_over, with_variables
from promptforge.config.toml_file import TomlFile
from promptforge.contract.errors import PromptError
from promptforge.contract.spec import worded


class Project:
    """The file is read once, so what is shown, what is trusted and what takes effect are the same text."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent
        self.file = TomlFile(path)
        self.file.validate(ConfigFile)
        if "records" in self.file.data:  # trusted or not: records hold all that the user's runs see
            hint = f"set it in your own configuration, or in ${RECORDS_VARIABLE}"
            raise self.file.fault(("records",), "a project cannot choose where records are kept", hint)

    def over(self, config: Config) -> Config:
        """The configuration with this laid over it. Only for a project that is trusted."""
        return replace(laid_over(config, with_variables(self.file)), project=self.path, is_final=True)

    def for_reading(self, config: Config) -> Config:
        """The same for a look that needs no trust. It reads no variable, and must not be run with."""
        return laid_over(config, with_variables(self.file, uses_stand_ins=True), checks_model_names=False)

    @cached_property
    def code(self) -> dict[str, list[Path]]:
        """The files of code that trust covers, by Plugin."""
        return {name: code_files(table, self.folder) for name, table in self.file.data.get("plugins", {}).items()}

    @cached_property
    def digest(self) -> str:
        parts = [sha256("\n".join(self.file.lines).encode()).digest()]
        for files in self.code.values():
            parts += [sha256(os.fsencode(file)).digest() + _content_hash(file) for file in files]
        return sha256(b"".join(parts)).hexdigest()

    def trusted_digest(self) -> str | None:
        """The digest that it had when the user last trusted it."""
        try:
            return _trust_file(self.path).read_bytes().partition(b"\n")[0].decode(errors="replace")
        except OSError:
            return None

    def require_trust(self) -> None:
        trusted = self.trusted_digest()
        if trusted is None or trusted != self.digest:
            raise UntrustedError(self, has_changed=trusted is not None)

    def trust(self) -> None:
        file = _trust_file(self.path)
        try:
            make_private_folder(file.parent)
            replace_file(file, b"%s\n%s\n" % (self.digest.encode(), os.fsencode(self.path)))
        except OSError as error:
            hint = f"to trust it for one {worded('command', 'call')}, pass {_config_option(self.path)}"
            raise PromptError(
                "Config", f"cannot save your trust in {file.parent}: {error.strerror}", hint=hint
            ) from None


class UntrustedError(PromptError):
    def __init__(self, project: Project, has_changed: bool) -> None:
        problem = "or its code has changed since you trusted it" if has_changed else "is not trusted yet"
        once = f"for one {worded('command', 'call')} pass {_config_option(project.path)}"
        super().__init__(
            "Config",
            f"the project {project.path} {problem}: read it, and run `promptforge trust`",
            hint=f"run `promptforge trust {project.folder}`, or {once}",
        )
        self.project_path, self.has_changed = project.path, has_changed


def revoke_trust(path: Path) -> bool:
    """Gives whether the project at this path was trusted."""
    try:
        _trust_file(path).unlink()
    except FileNotFoundError:
        return False
    return True


def _config_option(path: Path) -> str:
    return worded(f"--config {path}", f"`config={str(path)!r}`")


def _trust_file(project_path: Path) -> Path:
    return config_folder() / "trusted" / sha256(os.fsencode(project_path)).hexdigest()[:32]


def _content_hash(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return file_digest(stream, "sha256").digest()
    except OSError:
        return bytes(32)
