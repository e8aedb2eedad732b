"""Which commands there are. A file is only named here; it is parsed when used, so a bad one harms no other."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from promptforge.config.vibe import Group, VibeConfig, load_vibe_config, named_or_usual
from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.formats import SUFFIXES, declared_name, load_program

STOCK_FOLDER = Path(__file__).parents[2] / "actions"
VIBE_GROUPS = ("code", "data", "gen", "project", "text", "vision")  # Vibe Action clones these unasked
RESERVED_NAMES = ("clean", "status", "stop", "bench", "help")


@dataclass(slots=True)
class Entry:
    name: str
    path: Path
    group: str | None = None
    conflict: str | None = None  # why it cannot have its name

    @property
    def is_stock(self) -> bool:
        return self.path.parent == STOCK_FOLDER

    def load(self, limits: Limits) -> Program:
        if self.conflict:
            prefix = f"Group '{self.group}': " if self.group else ""
            raise PromptError("Config", prefix + self.conflict, path=str(self.path), hint="change its `name`")
        try:
            return load_program(self.path, limits)
        except PromptError as error:
            if self.group and error.message.startswith("failed to parse"):
                error.message = error.message.replace("failed to parse", "invalid action", 1)
            raise


class Catalog:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.folder = named_or_usual("VIBE_ACTION_PATH", "actions")
        self.config_path = named_or_usual("VIBE_CONFIG", "config.yaml")
        self.config, self.config_fault = VibeConfig(), None
        try:
            self.config = load_vibe_config(self.config_path, limits)
        except PromptError as error:
            self.config_fault = error  # it matters only to groups and to actions that call a model
        self.groups = {group.name: group for group in self.config.groups}
        stock = {path.stem: Entry(path.stem, path) for path in sorted(STOCK_FOLDER.glob("*.yaml"))}
        own = self._entries(self.folder, None)
        self.actions = own | {name: entry for name, entry in stock.items() if name not in own | self.groups}

    def group_actions(self, group: Group) -> dict[str, Entry]:
        """Clones the group if need be."""
        from promptforge.cli.vibe.clones import ensure_clone

        if sum(other.name == group.name for other in self.config.groups) > 1:
            raise self._fault(f"Duplicate group name '{group.name}'.")
        if group.name in self.actions or group.name in RESERVED_NAMES:
            raise self._fault(f"Group name '{group.name}' conflicts with an action name.")
        folder = ensure_clone(group) / group.path if group.git else Path(group.path)
        if not os.path.isdir(folder):
            raise self._fault(f"Group '{group.name}': source directory '{folder}' not found.")
        if not (entries := self._entries(folder, group.name)):
            raise self._fault(f"Group '{group.name}': no YAML actions found in '{folder}'.")
        return entries

    def how_to_get_groups(self) -> str:
        return (
            f"To get Vibe Action's own ({', '.join(VIBE_GROUPS)}), list them under `groups` in {self.config_path}, "
            "from https://github.com/keygenqt/vibe-action-groups"
        )

    def _fault(self, message: str) -> PromptError:
        return PromptError("Config", message, path=str(self.config_path))

    def _entries(self, folder: Path, group: str | None) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for path in _files_under(folder):
            if (name := declared_name(path, self.limits)) is None:
                continue
            entry = entries.setdefault(name, Entry(name, path, group))
            if entry.path != path:
                entry.conflict = f"duplicate action name '{name}'. {path} has it too."
            elif name in RESERVED_NAMES:
                entry.conflict = f"action name '{name}' conflicts with a built-in command."
            elif name == group:
                entry.conflict = f"action '{name}' has the same name as the group."
        return entries


def _files_under(folder: Path) -> Iterator[Path]:
    """Unlike `scan`, this keeps links to files elsewhere: dotfile managers install actions that way."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - {".git", ".github"})
        paths = (Path(parent, name) for name in sorted(names) if name.lower().endswith(SUFFIXES))
        yield from filter(os.path.isfile, paths)
