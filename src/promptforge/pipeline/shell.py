"""Turns the placeholders of a command into shell variables, each quoted for the place where it stands.

The scanner is no full parser and safety does not rest on it: a value only ever reaches the shell as a
variable, so a misjudged place gives wrong quoting, never code.
"""

import os.path
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from promptforge.base.text import for_double_quotes
from promptforge.pipeline.template import Template

HOLE = "\0"  # a placeholder, in the text that is scanned

Quoting = Literal["bare", "single", "double", "comment"]

ARITHMETIC = "in shell arithmetic, which would run the value as code"

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash", "su"}
_CODE_OPTIONS = {"python": "-c", "python3": "-c", "node": "-e", "perl": "-e", "ruby": "-e", "osascript": "-e"}
_AWKS = {"awk", "gawk", "mawk"}
_SED_SCRIPT_OPTION = re.compile(r"-[nrsuzE]*e|--expression")
_SSH_OPTION_WITH_VALUE = re.compile(r"-[46AaCfGgKkMNnqsTtVvXxYy]*[BbcDEeFIiJLlmOoPpQRSWw]")
_LEAD_INS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{", "time", "command", "builtin"}
_NUMERIC_TESTS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
_PLAIN = re.compile(r"[^\0\s\\'\"`$;&|<>(){}\[\]]+")
_PARAMETER = re.compile(r"[#!]?(?:\w+|[@*#?$!-])?")
_HEREDOC = re.compile(r"""<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()])*)""", re.S)
_ARRAY_ASSIGNMENT = re.compile(r"\w+\[[^\]]*\0[^\]]*\]\+?=")
_ASSIGNMENT = re.compile(r"\w+=")

_EXPANSIONS: dict[Quoting, str] = {"bare": '"${%s}"', "single": "'\"${%s}\"'", "double": "${%s}", "comment": "%s"}
_AS_TYPED: dict[Quoting, Callable[[str], str]] = {
    "bare": shlex.quote,
    "single": lambda value: value.replace("'", "'\\''"),
    "double": for_double_quotes,
    "comment": lambda _: "",
}


@dataclass(slots=True)
class Place:
    """Where one placeholder stands in a command."""

    quoting: Quoting
    prefix: str = ""  # a `$` or `\` just before it, which would join with whatever replaces it
    fault: str | None = None  # why no value can stand here
    runner: str | None = None  # the program that will run the value as code


@dataclass(slots=True)
class _Word:
    text: str
    places: list[Place]  # those in the word itself, not in a command substituted into it


@dataclass(slots=True)
class _Heredoc:
    end: re.Pattern[str]
    quoted: bool


@dataclass(slots=True)
class _ListState:
    """The state of one list of commands."""

    words: list[_Word] = field(default_factory=list)
    parentheses: int = 0
    cases: int = 0  # inside `case`, a `)` ends a pattern
    is_redirecting: bool = False  # the next word is then no argument


def find_places(text: str) -> list[Place]:
    """One place for each hole."""
    scanner = _Scanner(text, [])
    try:
        scanner.commands()
    except RecursionError:
        return [Place("bare", fault="in a command that is nested too deeply") for _ in range(text.count(HOLE))]
    return scanner.places


class _Scanner:
    """Moves `at` through the text, adding to `places`. A method named for a piece of syntax moves past one."""

    def __init__(self, text: str, places: list[Place]) -> None:
        self.text, self.at, self.places = text, 0, places
        self.word_places: list[Place] = []  # those of the current word
        self.heredocs: list[_Heredoc] = []

    def peek(self) -> str:
        return self.text[self.at : self.at + 1]

    def take(self, start: str) -> bool:
        """Moves past `start` if it comes next, and says whether it did."""
        found = self.text.startswith(start, self.at)
        if found:
            self.at += len(start)
        return found

    def note(self, place: Place) -> None:
        self.places.append(place)
        self.word_places.append(place)

    def skip_to(self, end: int, quoting: Quoting, fault: str | None = None) -> None:
        """Passes text in which nothing is special."""
        for _ in range(self.text.count(HOLE, self.at, end)):
            self.note(Place(quoting, fault=fault))
        self.at = end

    def find(self, what: str) -> int:
        found = self.text.find(what, self.at)
        return len(self.text) if found < 0 else found

    def commands(self, nested: bool = False) -> None:
        outer, state = self.word_places, _ListState()
        while char := self.peek():
            self.word_places = []
            if char in " \t":
                self.at += 1
            elif char == "#":
                self.skip_to(self.find("\n"), "comment")
            elif char in "<>":
                state.is_redirecting = self.redirection()
            elif self.take("(("):
                self.arithmetic("(", ")", 2)
            elif char in ";&|()\n":
                if self.separator(state) and nested:
                    break
            elif not self.take("\\\n"):
                self.word(state)
        _mark_evaluated(state.words)
        self.word_places = outer

    def separator(self, state: _ListState) -> bool:
        """Ends a simple command. True if it also closes the list."""
        char = self.peek()
        self.at += 1
        state.is_redirecting = False
        in_test = bool(state.words) and state.words[0].text == "[[" and state.words[-1].text != "]]"
        if not in_test:
            _mark_evaluated(state.words)
            state.words = []
        if char == "\n":
            self.heredoc_bodies()
        elif char == "(":
            state.parentheses += 1
        elif char == ")" and state.parentheses:
            state.parentheses -= 1
        else:
            return char == ")" and not state.cases
        return False

    def word(self, state: _ListState) -> None:
        start = self.at
        while (char := self.peek()) and char not in " \t\n;&|()<>":
            self.piece("bare")
        text = self.text[start : self.at]
        if state.is_redirecting:
            state.is_redirecting = False
            return
        if not state.words:
            if text == "case":
                state.cases += 1
            elif text == "esac" and state.cases:
                state.cases -= 1
            if _ARRAY_ASSIGNMENT.match(text):
                _refuse(self.word_places, ARITHMETIC)
        if state.words or not (text in _LEAD_INS or _ASSIGNMENT.match(text)):
            state.words.append(_Word(text, self.word_places))

    def piece(self, quoting: Quoting) -> None:
        """Moves past one placeholder, escape, expansion, quotation or stretch of plain text.

        `quoting` is bare or double.
        """
        if self.take(HOLE):
            self.note(Place(quoting))
        elif self.take("$" + HOLE):
            self.note(Place(quoting, "$"))
        elif self.take("\\" + HOLE):
            self.note(Place(quoting, "\\"))
        elif self.text.startswith(("\\", "$$"), self.at):
            self.at += 2
        elif self.take("`"):
            self.backticks(quoting)
        elif self.take("$"):
            self.expansion(quoting)
        elif quoting == "bare" and self.take("'"):
            self.skip_to(self.find("'"), "single")
            self.at += 1
        elif quoting == "bare" and self.take('"'):
            self.until('"', "double")
        else:
            plain = _PLAIN.match(self.text, self.at)
            self.at = plain.end() if plain else self.at + 1

    def until(self, closer: str, quoting: Quoting) -> None:
        while self.peek() and not self.take(closer):
            self.piece(quoting)

    def expansion(self, quoting: Quoting) -> None:
        if self.take("(("):
            self.arithmetic("(", ")", 2)
        elif self.take("["):
            self.arithmetic("[", "]", 1)
        elif self.take("("):
            self.commands(nested=True)
        elif self.take("{"):
            self.parameter(quoting)
        elif quoting == "bare" and self.take("'"):
            self.skip_to(self.escaped_end("'"), "single", "inside $'...', which shells read differently")
            self.at += 1

    def escaped_end(self, closer: str) -> int:
        """The position of the next `closer` that no backslash escapes."""
        marks = re.compile(rf"\\.|{closer}", re.S).finditer(self.text, self.at)
        return next((found.start() for found in marks if found[0] == closer), len(self.text))

    def arithmetic(self, opener: str, closer: str, depth: int) -> None:
        first = len(self.word_places)
        while depth and (char := self.peek()):
            if char == opener:
                depth += 1
            elif char == closer:
                depth -= 1
            self.piece("double")
        _refuse(self.word_places[first:], ARITHMETIC)

    def parameter(self, quoting: Quoting) -> None:
        name = _PARAMETER.match(self.text, self.at)
        self.at = name.end() if name else self.at
        if self.take("["):
            self.arithmetic("[", "]", 1)
        ahead, first = self.text[self.at : self.at + 2], len(self.word_places)
        quotes_are_text = quoting == "double" and not ahead.startswith(("#", "%", "/"))
        while self.peek() and not self.take("}"):
            if not (quotes_are_text and self.take("'")):
                self.piece("bare")
        if ahead.startswith(HOLE):
            _refuse(self.word_places[first:], "in the name of a shell variable")
        elif ahead.startswith(":") and ahead not in (":-", ":=", ":?", ":+"):
            _refuse(self.word_places[first:], ARITHMETIC)

    def backticks(self, quoting: Quoting) -> None:
        end, first = self.escaped_end("`"), len(self.places)
        escapes = r'\\([\\`$"])' if quoting == "double" else r"\\([\\`$])"
        _Scanner(re.sub(escapes, r"\1", self.text[self.at : end]), self.places).commands()
        _refuse([place for place in self.places[first:] if place.prefix], "after `$` or `\\` inside backticks")
        self.at = end + 1

    def redirection(self) -> bool:
        """True if its target is the next word."""
        if self.take("<<<") or not (found := _HEREDOC.match(self.text, self.at)):
            if self.peek() in ("<", ">"):
                self.at += 1
            return True
        self.skip_to(found.end(), "bare", "in the end marker of a here-document")
        marker = re.sub(r"""['"\\]""", "", found[2])
        indent = r"\t*" if found[1] else ""
        self.heredocs.append(_Heredoc(re.compile(f"^{indent}{re.escape(marker)}$", re.M), marker != found[2]))
        return False

    def heredoc_bodies(self) -> None:
        for heredoc in self.heredocs:
            found = heredoc.end.search(self.text, self.at)
            end = found.end() if found else len(self.text)
            if heredoc.quoted:
                self.skip_to(end, "single", "in a quoted here-document, where the shell expands nothing")
            else:
                body = _Scanner(self.text[self.at : end], self.places)
                while body.peek():
                    body.piece("double")
            self.at = end + 1
        self.heredocs = []


def _refuse(places: list[Place], fault: str) -> None:
    for place in places:
        place.fault = fault


def _mark_evaluated(words: list[_Word]) -> None:
    """Marks the places that one simple command would evaluate."""
    names = [os.path.basename(word.text) for word in words]
    shell = None
    for index, word in enumerate(words[1:], 1):
        before = names[index - 1]
        shell = before if before in _SHELLS else shell
        if names[0] == "let" or (names[0] == "[[" and _NUMERIC_TESTS.intersection(names[index - 1 : index + 2])):
            _refuse(word.places, ARITHMETIC)
        for place in word.places:
            if names[0] in ("eval", "trap"):
                place.runner = names[0]
            elif shell and re.fullmatch(r"-[a-z]*c[a-z]*", before):
                place.runner = f"{shell} -c"
            elif index > 1 and _CODE_OPTIONS.get(names[index - 2]) == before:
                place.runner = f"{names[index - 2]} {before}"
            elif before in _AWKS and not word.text.startswith("-"):
                place.runner = before
    if names and (code_among := _CODE_FINDERS.get(names[0])):
        for word in code_among(words[1:]):
            for place in word.places:
                place.runner = names[0]


def _sed_scripts(arguments: list[_Word]) -> list[_Word]:
    """Each word after `-e`, or else the first operand, unless `-f` gives the script."""
    scripts = [word for option, word in pairwise(arguments) if _SED_SCRIPT_OPTION.fullmatch(option.text)]
    if scripts or any(word.text in ("-f", "--file") for word in arguments):
        return scripts
    return [word for word in arguments if not word.text.startswith("-") and word.text not in ("''", '""')][:1]


def _remote_command(arguments: list[_Word]) -> list[_Word]:
    """The words after the host, which `ssh` joins and hands to a shell there."""
    rest = iter(arguments)
    for word in rest:
        if _SSH_OPTION_WITH_VALUE.fullmatch(word.text):
            next(rest, None)
        elif not word.text.startswith("-"):
            break
    return list(rest)


_CODE_FINDERS = {"sed": _sed_scripts, "ssh": _remote_command}


class Command:
    """A `cmd` step's template as a `script` that reads each value from a variable."""

    def __init__(self, template: Template) -> None:
        self.places = find_places(HOLE.join(template.texts))
        self._template = template
        self._variables: dict[tuple[str, str], str] = {}  # by candidate name and prefix
        self.script = self._render(self._expansion)

    def variables(self, values: Mapping[str, str]) -> dict[str, str]:
        """The shell variables that the script needs, for one item's values."""
        return {variable: prefix + values[name] for (name, prefix), variable in self._variables.items()}

    def shown(self, values: Mapping[str, str]) -> str:
        """The command as a person would type it, for asking about it. This text never runs."""
        return self._render(lambda name, place: _AS_TYPED[place.quoting](_kept_prefix(place) + values[name]))

    def _expansion(self, name: str, place: Place) -> str:
        key = name, _kept_prefix(place)
        return _EXPANSIONS[place.quoting] % self._variables.setdefault(key, f"_pf_value{len(self._variables)}")

    def _render(self, stand_in: Callable[[str, Place], str]) -> str:
        *texts, last = self._template.texts
        triples = zip(texts, self._template.placeholders, self.places, strict=True)
        return "".join(text.removesuffix(at.prefix) + stand_in(slot.name, at) for text, slot, at in triples) + last


def _kept_prefix(place: Place) -> str:
    """The `$` or backslash before a placeholder that stays as text. Outside quotes a backslash only escapes."""
    return "" if (place.prefix, place.quoting) == ("\\", "bare") else place.prefix
