"""A prompt as a `Program`."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from promptforge.contract.effects import Core
from promptforge.contract.errors import Finding, usage_error
from promptforge.contract.events import Emit
from promptforge.contract.limits import Limits
from promptforge.contract.plugins import PROMPTS
from promptforge.contract.program import (
    Arguments,
    Parameter,
    PluginDeclaration,
    Program,
    ProseBlock,
    Role,
    Signature,
    Slot,
    qualified,
)
from promptforge.contract.setup import Setup
from promptforge.engine.library import File, Library
from promptforge.prompt.arguments import IMPLICIT_ARGUMENT, argument_string, declared_arguments, help_text, store_files
from promptforge.prompt.tree import Prompt


class PromptProgram(Program):
    holds_conversations = True
    acts_in_its_folder = False
    takes_piped_answers = True
    notifies = False

    def __init__(self, path: str, source: str, prompt: Prompt, library: Library | None = None) -> None:
        """`library` has the files that it uses, if any."""
        front = prompt.front
        self.path, self.source, self.name = path, source, front.name
        self.roles, self.plugins, self.slots = front.models, front.plugins, front.tools
        self._prompt = prompt
        self.uses_files = any(plugin.id == PROMPTS for plugin in front.plugins)
        self.library = library or Library.of(File(os.path.basename(path), source, prompt))
        if library:
            self._add_needs_of_children()

    def _add_needs_of_children(self) -> None:
        roles: dict[str, Role] = {}
        slots: dict[str, Slot] = {}
        plugins: dict[str, PluginDeclaration] = {}
        for file, prompt in self.library.prompts():
            front = prompt.front
            roles |= {qualified(label, file): role._replace(file=file) for label, role in front.models.items()}
            slots |= {qualified(alias, file): slot._replace(file=file) for alias, slot in front.tools.items()}
            for plugin in front.plugins:
                if plugin.id not in plugins or (plugins[plugin.id].optional and not plugin.optional):
                    plugins[plugin.id] = plugin._replace(file=file)
        self.roles, self.slots, self.plugins = roles, slots, list(plugins.values())

    @cached_property
    def sources(self) -> dict[str, str]:
        return {name: file.source for name, file in self.library.files.items()}

    def name_in(self, file: str | None) -> str:
        prompt = self.library.files[file].prompt if file else None
        return prompt.front.name if prompt else self.name

    @cached_property
    def signature(self) -> Signature:
        front = self._prompt.front
        parameters = {
            name: Parameter(argument.type, argument.is_required, argument.default, argument.description)
            for name, argument in declared_arguments(front).items()
        }
        free_text = IMPLICIT_ARGUMENT if front.args is None else None
        return Signature(front.description, parameters, free_text, input=front.input, output=front.output)

    @cached_property
    def findings(self) -> Sequence[Finding]:
        if self.uses_files:
            from promptforge.engine.analysis.library import library_findings

            return library_findings(self.library)
        from promptforge.engine.analysis.findings import prompt_findings

        return prompt_findings(self._prompt)

    @cached_property
    def prose_blocks(self) -> Sequence[ProseBlock]:
        from promptforge.engine.editing.prose import prose_blocks

        return prose_blocks(self._prompt, self.uses_files)

    def source_with_prose(self, index: int, text: str, limits: Limits) -> str | None:
        from promptforge.engine.editing.prose import source_with_prose

        return source_with_prose(self.source, self._prompt, self.uses_files, index, text, limits)

    def fill(self, setup: Setup, arguments: Arguments, input: bytes | None, files: Mapping[str, bytes]) -> None:
        setup.args = argument_string(self._prompt.front, arguments)
        setup.files = store_files(self._prompt.front, input, files)

    def new_core(self, setup: Setup, emit: Emit) -> Core:
        from promptforge.engine.core import PromptCore

        return PromptCore(self.library, setup, emit)

    def line_of(self, name: str) -> int | None:
        sections = [self._prompt.title]
        for section in sections:  # grows as it is read
            sections += section.children
        return min((section.line for section in sections if section.name == name), default=None)

    def read_words(self, words: Sequence[str], named: Mapping[str, str]) -> Arguments:
        if words and named:
            raise usage_error("give the arguments either by name with -a, or as words, not both")
        return " ".join(words) if words else named

    def own_options(self) -> None:
        return None

    def help_text(self) -> str:
        return help_text(self._prompt.front)

    def editor_fields(self) -> dict[str, Any]:
        return {"args": [], "api": None}
