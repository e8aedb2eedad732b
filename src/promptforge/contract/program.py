"""A prompt or a pipeline as everything above the two formats knows it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from promptforge.contract.effects import Core
from promptforge.contract.errors import Finding
from promptforge.contract.events import Emit
from promptforge.contract.limits import Limits
from promptforge.contract.setup import Setup

Arguments = str | Mapping[str, Any] | None  # one raw text, or values by name

# For a model's `thinking` capability, the keyword of the roles that it cannot serve.
KEYWORD_RULED_OUT_BY = {"never": "thinking", "always": "no-thinking"}


def qualified(label: str, file: str | None) -> str:
    """The name, in the whole program, of a role or an alias that `file` declares. Two files may use one label."""
    return f"{label}@{file}" if file else label


def label_of(name: str) -> str:
    """The label in a name that `qualified` gave."""
    return name.partition("@")[0]


def path_of_file(first_path: str, file: str | None) -> str:
    """The path of a key of `Program.sources`, given that of the program's first file."""
    return os.path.normpath(os.path.join(os.path.dirname(first_path), file)) if file else first_path


class Role(NamedTuple):
    """What a file asks of the model behind one of its roles or sizes."""

    keywords: tuple[str, ...] = ()
    min_context: int | None = None
    description: str | None = None
    line: int | None = None
    file: str | None = None  # here and below: a key of `Program.sources`, or None for the first file


class FileDeclaration(NamedTuple):
    path: str
    description: str
    line: int


class PluginDeclaration(NamedTuple):
    id: str
    optional: bool
    line: int
    file: str | None = None


class Slot(NamedTuple):
    """A tool that a file binds to an alias."""

    path: str
    line: int
    file: str | None = None

    @property
    def plugin(self) -> str:
        return self.path.rpartition("/")[0]


class Parameter(NamedTuple):
    type: Literal["string", "boolean", "integer", "number", "path"]
    is_required: bool
    default: Any = None
    description: str | None = None


class Signature(NamedTuple):
    """What a program takes and gives."""

    description: str
    parameters: dict[str, Parameter]
    free_text: str | None = None  # the parameter that takes any text, if there is one
    input_is_free_text: bool = False  # a run's input supplies that parameter, in place of a declared file
    input: FileDeclaration | None = None
    output: FileDeclaration | None = None


class ProseBlock(NamedTuple):
    """Text that an author wrote for a model: the prose above a Lua block, or the template of a model step."""

    section: str  # or the step's tag
    text: str  # as the author would type it, with no space around it
    placeholders: tuple[str, ...]  # as they are spelled there
    fixed: tuple[str, ...]  # what a model gets before, between and after them


class Program(ABC):
    """A parsed file, with the files that it uses. It never changes, so any runs in any threads may share it."""

    path: str
    source: str
    name: str
    # These three cover every file, with `qualified` names.
    roles: Mapping[str, Role]
    plugins: Sequence[PluginDeclaration]
    slots: Mapping[str, Slot]  # by alias

    holds_conversations: bool  # so each role has to stay with one model
    acts_in_its_folder: bool  # by itself, with no Plugin
    takes_piped_answers: bool  # else piped text is data that was meant for `--input`, and never an answer
    notifies: bool  # it asks for a desktop notification at its end
    runs_commands: bool = False  # so it needs a shell
    uses_files: bool = False  # it may name other files, which are then part of it

    @property
    def sources(self) -> dict[str, str]:
        """The text of every file that it is made of, by its path from the first file's folder. That one comes first."""
        return {os.path.basename(self.path): self.source}

    def path_of(self, file: str | None) -> str:
        return path_of_file(self.path, file)

    def source_of(self, file: str | None) -> str:
        return self.sources[file] if file else self.source

    def name_in(self, file: str | None) -> str:
        """The name that a file declares, or the program's own."""
        return self.name

    @property
    @abstractmethod
    def signature(self) -> Signature: ...

    @property
    @abstractmethod
    def findings(self) -> Sequence[Finding]:
        """The likely mistakes that do not stop it from starting."""

    @property
    def acting_step(self) -> str | None:
        """The first step that runs a command or writes, with no Plugin."""
        return None

    @property
    @abstractmethod
    def prose_blocks(self) -> Sequence[ProseBlock]:
        """Those of the first file that may reach a model."""

    @abstractmethod
    def source_with_prose(self, index: int, text: str, limits: Limits) -> str | None:
        """The file with this text for one of `prose_blocks`. None if anything else would then be read differently.

        Use `formats.rewriting.with_prose`, which also checks the placeholders.
        """

    @abstractmethod
    def fill(self, setup: Setup, arguments: Arguments, input: bytes | None, files: Mapping[str, bytes]) -> None:
        """Checks what a caller gave, and puts it into `setup`. Raises a usage error."""

    @abstractmethod
    def new_core(self, setup: Setup, emit: Emit) -> Core: ...

    @abstractmethod
    def line_of(self, name: str) -> int | None:
        """The line of the first section or step of that name."""

    def for_placeholders(self) -> "Program":
        """The program without the checks that no placeholder of a dry run would pass."""
        return self

    @abstractmethod
    def read_words(self, words: Sequence[str], named: Mapping[str, str]) -> Arguments:
        """The arguments that the words of a command line stand for, with those given by name."""

    @abstractmethod
    def own_options(self) -> dict[str, bool] | None:
        """Each option that its words may hold, and whether that takes a value. None if its words are plain text."""

    @abstractmethod
    def help_text(self) -> str: ...

    @abstractmethod
    def editor_fields(self) -> dict[str, Any]:
        """The `args` and `api` that Vibe Action's editor plugins read."""
