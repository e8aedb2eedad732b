"""Rules about headings named in Lua, and about where the walk and its chains go."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from promptforge.base.text import trim
from promptforge.contract.errors import Finding, did_you_mean
from promptforge.engine.analysis.lua import Use, Value
from promptforge.engine.analysis.usage import Block, KeyPath, PromptUsage
from promptforge.prompt.tree import HeadingError, Section, next_sibling, resolve, resolve_worker

_JUMP, _CALL, _FANOUT, _LIST = ("jump",), ("call",), ("fanout",), ("list_from_section",)
_SPAWN, _ALLOW = ("tasks", "spawn"), ("tools", "allow_tasks")
_ENTERING = (_JUMP, _CALL, _FANOUT, _SPAWN, _ALLOW)
_STARTS_WORKER = {_FANOUT, _SPAWN, _ALLOW}
_LONGEST_MESSAGE = 400


class Flow:
    """Call `check_targets` to its end first: it records the edges that the other rules read."""

    def __init__(self, usage: PromptUsage) -> None:
        self.usage = usage
        self.entered_by: dict[Section, set[KeyPath]] = defaultdict(set)
        self.jumps: dict[Section, list[Section]] = defaultdict(list)
        # The calls that have a target which cannot be told from the text.
        self.untraced: set[KeyPath] = {path for path in _ENTERING if usage.whole.is_loose(*path)}

    def may_have_item(self, section: Section) -> bool:
        """Whether a fanout or a task can start at this section, and so give it an `item`."""
        possible_entries = self.untraced | self.entered_by.get(section, set())
        return section.level > 1 and not possible_entries.isdisjoint((_FANOUT, _SPAWN))

    def may_read_any_list(self) -> bool:
        return _LIST in self.untraced

    def check_targets(self) -> Iterator[Finding]:
        for section, block, use in self.usage.calls(*_ENTERING, _LIST):
            for value in _targets(use):
                if value is None or value.text is None:
                    self.untraced.add(use.path)
                    continue
                try:
                    self._follow(section, use.path, value.text)
                except HeadingError as error:
                    self.untraced.add(use.path)
                    yield _located(error, block, use, value)

    def _follow(self, origin: Section | None, function: KeyPath, reference: str) -> None:
        """Records where one heading leads. Raises `HeadingError` if it leads nowhere."""
        target = self._visible(reference, origin, function) if origin else self._anywhere(reference)
        if target is None:
            self.untraced.add(function)
            return
        self.entered_by[target].add(function)
        if origin and function == _JUMP:
            self.jumps[origin].append(target)

    @cached_property
    def _by_heading(self) -> dict[str, list[Section]]:
        sections = defaultdict(list)
        for section in self.usage.scopes:
            if section.level > 1:
                sections[section.heading].append(section)
        return dict(sections)

    def _anywhere(self, reference: str) -> Section | None:
        """A library function resolves headings from whichever section calls it. None: several have this one."""
        name = trim(reference).lstrip("#")
        marks = trim(reference).removesuffix(name)
        found = self._by_heading.get(f"{marks} {trim(name)}")
        if not found:
            message = f"no section has the heading `{trim(reference)}`"
            raise HeadingError(message, did_you_mean(reference, self._by_heading))
        return found[0] if len(found) == 1 else None

    def _visible(self, reference: str, origin: Section, function: KeyPath) -> Section:
        rule = resolve_worker if function in _STARTS_WORKER else resolve
        try:
            target = rule(reference, origin)
        except HeadingError as error:
            elsewhere = self._by_heading.get(trim(reference))
            if elsewhere and origin not in elsewhere and "not found" in error.message:
                error.hint = f"it is at line {elsewhere[0].line}, but a section sees only its siblings and children"
            raise
        if function == _LIST and target.items is None:
            hint = "a list section has no Lua, and each of its lines starts with `- `, `* ` or a number"
            raise HeadingError(f"section `{target.name}` has no pre-parsed items", hint)
        return target

    def check_paths(self) -> Iterator[Finding]:
        yield from self._falling_workers()
        yield from self._walked_workers()
        if not self.untraced - {_LIST}:
            yield from self._unreached_children()

    def _ends(self, section: Section) -> bool:
        """Whether the section is taken never to fall through."""
        blocks = self.usage.scopes[section].blocks
        return any(block.code.ends or self.usage.may_reach(section, block, "jump") for block in blocks)

    def _role(self, section: Section) -> str | None:
        """How other sections use this one, in the words of a message."""
        entries = self.entered_by.get(section, set())
        if entries & _STARTS_WORKER:
            return "a worker"
        return "a `call` target" if _CALL in entries else None

    def _falling_workers(self) -> Iterator[Finding]:
        """A called section may be the first of several steps, so it counts only when it falls into another target."""
        for parent in self.usage.scopes:
            running = [child for child in parent.children if child.blocks]
            for section, following in pairwise(running):
                role = self._role(section)
                if role and (role == "a worker" or self._role(following)) and not self._ends(section):
                    message = f"`{section.heading}` is {role}, and can fall through into `{following.heading}`"
                    yield Finding(
                        "warning",
                        message,
                        section.line,
                        1,
                        "end it with a result, such as `return ''`",
                        code="falls-through",
                    )

    def _walked_workers(self) -> Iterator[Finding]:
        """Warns of workers and `call` targets that the main walk would run as well."""
        for section in self._fallen_into_by_walk():
            if section.blocks and (role := self._role(section)) and section.level == 2:
                message = f"`{section.heading}` is {role}, and the run also reaches it from above and runs it again"
                hint = "return or jump before the run gets here, or make it a child (###) of its caller"
                yield Finding("warning", message, section.line, 1, hint, code="runs-again")

    def _fallen_into_by_walk(self) -> Iterator[Section]:
        """The sections that the main walk can reach by falling through from another."""
        title = self.usage.prompt.title
        seen, fallen_into, pending = {title}, set(), [title]
        while pending:
            section = pending.pop()
            following = None if self._ends(section) else _after(section)
            if following and following not in fallen_into:
                fallen_into.add(following)
                yield following
            reached = {target for target in (*self.jumps.get(section, ()), following) if target and target not in seen}
            seen |= reached
            pending += sorted(reached, key=lambda target: target.line)

    def _unreached_children(self) -> Iterator[Finding]:
        for parent in self.usage.scopes:
            if parent.level == 1:  # the walk itself enters the title's children
                continue
            for child in parent.children:
                if self.entered_by.get(child, set()) - {_LIST}:
                    break  # it may fall through into all the later ones
                if child.blocks:
                    hint = "a child section runs only when it is named: name it in jump, call, fanout or tasks.spawn"
                    yield Finding(
                        "warning",
                        f"the Lua of `{child.heading}` never runs",
                        child.line,
                        1,
                        hint,
                        code="unreached-section",
                    )


def _targets(use: Use) -> Sequence[Value | None]:
    """The headings that a call names. None stands for one that the text does not show."""
    if not use.arguments:
        return [None]
    if use.path == _ALLOW:
        return use.arguments[0].items or [None]
    return use.arguments[:1]


def _located(error: HeadingError, block: Block, use: Use, value: Value) -> Finding:
    message = error.message if len(error.message) <= _LONGEST_MESSAGE else error.message[:_LONGEST_MESSAGE] + "..."
    is_certain = not use.protected and use.path != _ALLOW  # the model's wrong target is only refused
    return block.finding("bad-heading", is_certain, message, value.offset, error.hint)


def _after(section: Section) -> Section | None:
    """Where the walk goes when the section falls through."""
    if section.parent is None:
        return section.children[0] if section.children else None
    return next_sibling(section) or (_after(section.parent) if section.parent.level > 1 else None)
