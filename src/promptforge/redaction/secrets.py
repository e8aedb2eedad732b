"""Finds the user's keys and passwords. They are masked in whatever leaves the private database.

Masking an ordinary word would spoil a result. So a value counts only where its name or its look says that it is secret.
"""

import base64
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote

from promptforge.base.json import map_texts, to_json
from promptforge.config.settings import RECORDS_VARIABLE, Config, ModelSpec, PluginSpec
from promptforge.contract.envelope import with_renewed_nonces
from promptforge.models.providers import PROVIDERS
from promptforge.redaction import patterns
from promptforge.redaction.patterns import Span, Spelling, shaped_keys

MASK = "<key>"
SERVER_MASK = "***"  # in what a model's or a Plugin's server said

_SHORTEST = 8  # anything shorter could be a part of an ordinary word or number
_SHORTEST_ALONE = 5  # anything shorter could be an ordinary word of any kind, such as `v2` or `utf8`
_SHORTEST_SENT = 6  # masking a header such as `X-Debug: 1` would garble a message
_TOKEN_LENGTH = 16  # from here on a value is unlikely to be a word
_PLACEHOLDERS = frozenset(
    ("changeme", "lm-studio", "not-needed", "password", "placeholder", "postgres", "sk-no-key-required")
) | {"", "0", "1", "dummy", "empty", "false", "n/a", "none", "null", "ollama", "test", "true", "unused"}
_BASE64 = r"(?:[A-Za-z0-9+/]{60,}+\r?\n)*[A-Za-z0-9+/]++={0,2}"  # on one line, or wrapped
# Such as `PLATFORM`, `createdAt` or `OPS-1042`.
_WORD = r"(?:[A-Z]++|[A-Z]?[a-z]++(?:[A-Z][a-z]++)*+)"
_WORDS = rf"{_WORD}(?:[-_. ](?:{_WORD}|[0-9]{{1,4}}+))*+"

# How the names of variables, headers and query fields end.
_PASSWORD_NAMES = ("SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "_PASS")
_SECRET_NAMES = (*_PASSWORD_NAMES, "KEY", "TOKEN", "_PAT", "AUTHORIZATION")
_ADDRESS_NAMES = ("_URL", "_URI", "_DSN", "_PROXY", RECORDS_VARIABLE)
_PUBLIC_NAMES = ("AGENT", "BETA", "DIR", "FILE", "HOST", "MODEL", "NAME", "PATH", "REGION", "TYPE", "USER", "VERSION")
_PROVIDER_VARIABLES = frozenset(provider.key_env for provider in PROVIDERS.values())


@dataclass(frozen=True)
class Secrets:
    """What to mask. With only `values`, each is masked wherever it stands, which suits a server's error message."""

    values: Collection[str] = ()
    # Keys that read as ordinary words or numbers. They are masked only after a label such as `password:`.
    words: Collection[str] = ()
    # For all that a run shows: a short value is masked only as a whole word, and keys are also known by their shape.
    is_for_runs: bool = False
    # Texts that the reader has anyway. A key that is known only by its shape is left alone if it stands in one.
    public_texts: tuple[str, ...] = ()
    # Whether base64 is decoded, masked and encoded again, so that a replay can still decode it.
    keeps_base64_valid: bool = False
    # Those of `values` and `words` that read as words, and are suspected only for a name such as `JIRA_PROJECT_KEY`.
    likely_settings: frozenset[str] = frozenset()

    def __repr__(self) -> str:
        return "Secrets(...)"

    def __bool__(self) -> bool:
        return bool(self.values or self.is_for_runs)

    def mask(self, text: str, mask: str = MASK) -> str:
        if self.keeps_base64_valid and any(self._encoded_spans(text)):
            text = re.sub(_BASE64, self._masked_base64, text)
        if not (spans := self._spans(text)):
            return text
        pieces: list[str] = []
        position = 0
        for start, end in sorted(spans):
            if start >= position:  # keys that overlap get one mask
                pieces += text[position:start], mask
            position = max(position, end)
        return with_renewed_nonces(text, "".join(pieces) + text[position:])

    def mask_data(self, data: Any) -> Any:
        """JSON data with every text masked, the keys of objects included. The given data is not changed."""
        return map_texts(data, self.mask) if self and self._may_be_in(data) else data

    def _may_be_in(self, data: Any) -> bool:
        """Searching the JSON of a large report is many times faster than visiting each of its texts."""
        try:
            text = to_json(data).decode()
        except (TypeError, UnicodeError):  # it has no JSON form after all
            return True
        return any(spelling.clue in text for spelling in self._written) or bool(self._spans(text))

    def found_in(self, text: str) -> list[str]:
        """The secrets that the text holds, as it spells them."""
        return [text[start:end] for start, end in self._spans(text)]

    def including(self, values: Iterable[str]) -> "Secrets":
        more = set(values).difference(self.values)
        return replace(self, values=more.union(self.values)) if more else self

    def for_results(self) -> "Secrets":
        """For a result or a row's values, where masking an ordinary word would change the answer."""
        return self._for_results

    @cached_property
    def _for_results(self) -> "Secrets":
        if not self.likely_settings:
            return self
        values, words = set(self.values) - self.likely_settings, set(self.words) - self.likely_settings
        return replace(self, values=values, words=words, likely_settings=frozenset())

    def for_recording(self, given: Iterable[str]) -> "Secrets":
        """For the recording of a run that was given these texts.

        A replay builds its requests from masked answers, so a key must be masked alike wherever it stands. What is
        found by its surroundings, such as a line of a private key, is therefore masked everywhere.
        """
        found = {text[start:end] for text in given for start, end in self._plain_spans(text)}
        return replace(self.including(found), words=(), keeps_base64_valid=True)

    def without_those_in(self, *texts: str) -> "Secrets":
        """Less every value that stands in texts which the reader has anyway."""
        values = [value for value in self.values if not _stands_in(value, texts)]
        return replace(self, values=values, public_texts=texts)

    def without_dummies_in(self, *texts: str) -> "Secrets":
        """Less the short values that stand in a prompt's own text. Those are its words, and no real keys."""
        dummies = {value for value in self.values if len(value) < _TOKEN_LENGTH and _stands_in(value, texts)}
        return replace(self, values=set(self.values) - dummies) if dummies else self

    def _spans(self, text: str) -> list[Span]:
        return self._plain_spans(text) + self._encoded_spans(text)

    def _plain_spans(self, text: str) -> list[Span]:
        spans = [span for spelling in self._written if spelling.clue in text for span in spelling.spans_in(text)]
        for start, end in shaped_keys(text) if self.is_for_runs else ():
            if not _stands_in(text[start:end], self.public_texts):
                spans.append((start, end))
        return spans

    def _encoded_spans(self, text: str) -> list[Span]:
        if not self._encoded:
            return []
        squeezed = patterns.squeezed(text)
        return [span for spelling in self._encoded if spelling.clue in squeezed for span in spelling.spans_in(text)]

    @cached_property
    def _written(self) -> list[Spelling]:
        values = (patterns.written(value, self.is_for_runs and len(value) < _SHORTEST) for value in self.values)
        return [*values, *map(patterns.labelled, self.words)]

    @cached_property
    def _encoded(self) -> list[Spelling]:
        return [spelling for value in (*self.values, *self.words) for spelling in patterns.encoded(value)]

    def _masked_base64(self, found: re.Match[str]) -> str:
        with suppress(ValueError):  # a word that is no base64 after all
            text = base64.b64decode(found[0]).decode(errors="surrogateescape")
            if self._plain_spans(text):
                return base64.b64encode(self.mask(text).encode(errors="surrogateescape")).decode()
        return found[0]


def _stands_in(value: str, texts: Iterable[str]) -> bool:
    return any(value in text for text in texts)


def secrets_of(config: Config, other_models: Iterable[ModelSpec] = ()) -> Secrets:
    """Those of the configuration and the environment. `other_models` are a run's own, such as Vibe Action's nodes."""
    found = [*_in_environment(), *_in_config(config)]
    models = (*config.models.values(), *other_models)
    for model in models:
        found += _in_model(model)
    keys = _without_placeholders(found)
    values = {key for key in keys if not _reads_as_ordinary(key)}
    passwords = _without_placeholders(_passwords_in_environment())
    values |= {password for password in passwords if not (_reads_as_ordinary(password) or _is_word(password))}
    words = (keys | passwords) - values
    settings = _likely_settings(config, models).intersection(keys) - passwords
    return Secrets(values, words, is_for_runs=True, likely_settings=frozenset(settings))


def _likely_settings(config: Config, models: Iterable[ModelSpec]) -> set[str]:
    """The values of variables that read as words, less those that are known to be keys."""
    variables = [*os.environ.items(), *(item for plugin in config.plugins.values() for item in plugin.env.items())]
    variables = [(name, value) for name, value in variables if name.upper().endswith(_SECRET_NAMES)]
    keys = [value for name, value in variables if _names_an_api_key(name)]
    keys += [os.environ.get(config.web.search_key_env, ""), *_in_address(config.web.search_url or "")]
    for plugin in config.plugins.values():
        keys += _in_plugin(replace(plugin, env={}, pass_env=()))
    for model in models:
        keys += _in_model(model)
    return {value.strip() for _, value in variables if _reads_as_words(value.strip())} - set(map(str.strip, keys))


def _names_an_api_key(variable: str) -> bool:
    return variable in _PROVIDER_VARIABLES or variable.upper().endswith("_API_KEY")


def _reads_as_words(value: str) -> bool:
    """A long value may be a passphrase, unless it is joined like a column's name: `customer_created_at`."""
    return all(len(part) < _TOKEN_LENGTH for part in value.split("_")) and bool(re.fullmatch(_WORDS, value))


def _without_placeholders(values: Iterable[str]) -> set[str]:
    return {value for value in map(str.strip, values) if value.lower() not in _PLACEHOLDERS}


def _reads_as_ordinary(key: str) -> bool:
    """Such as `tulip` or `1234`, unlike `hunter2`."""
    return len(key) < _SHORTEST_ALONE or (len(key) < _SHORTEST and (key.isdigit() or _is_word(key)))


def sent_to_model(model: ModelSpec, address: str, key: str) -> Secrets:
    """What to mask in a model server's error. An error is no result, so every header and query field counts."""
    values = [*_in_model(model), *_in_address(address), *_header_words(model.headers)]
    values += [value for _, value in parse_qsl(address.partition("?")[2])]
    values += [os.environ.get(name, "") for name in _PROVIDER_VARIABLES if name]
    return Secrets([value for value in values if len(value) >= _SHORTEST_SENT]).including([key] if key else [])


def given_to_plugin(plugin: PluginSpec) -> Secrets:
    """What to mask in an MCP server's error. Every variable and header counts, and the query of its address."""
    values = [*_in_plugin(plugin), *plugin.env.values(), *_header_words(plugin.headers)]
    values += [os.environ.get(name, "") for name in plugin.pass_env]
    values.append((plugin.url or "").partition("?")[2])
    long_values = [value for value in map(str.strip, values) if len(value) >= _SHORTEST]
    return Secrets(long_values).including(key for key in _in_plugin(plugin) if len(key) >= _SHORTEST_SENT)


def _header_words(headers: Mapping[str, str]) -> Iterator[str]:
    for value in headers.values():
        yield from (value, *value.split()[1:])  # the token of "Bearer TOKEN" may be quoted alone


def _in_environment() -> Iterator[str]:
    for name in os.environ:
        upper_name = name.upper()
        if _names_an_api_key(name):
            yield os.environ[name]
        elif upper_name.endswith(_ADDRESS_NAMES):
            yield from _in_address(os.environ[name])
        elif upper_name.endswith(_SECRET_NAMES):
            value = os.environ[name]  # it may be a setting, as in `SORT_KEY=col1`
            if len(value) >= _SHORTEST and not (_is_word(value) or _is_existing_path(value)):
                yield value


def _passwords_in_environment() -> Iterator[str]:
    """These names leave no doubt, however short or plain the value is."""
    for name in os.environ:
        if name.upper().endswith(_PASSWORD_NAMES) and not _is_existing_path(os.environ[name]):
            yield os.environ[name]


def _in_config(config: Config) -> Iterator[str]:
    yield from _in_address(config.records or "")
    yield os.environ.get(config.web.search_key_env, "")
    yield from _in_address(config.web.search_url or "")
    for plugin in config.plugins.values():
        yield from _in_plugin(plugin)


def _in_plugin(plugin: PluginSpec) -> Iterator[str]:
    yield os.environ.get(plugin.api_key_env or "", "")
    yield os.environ.get(plugin.client_secret_env or "", "")
    yield from _in_address(plugin.url or "")
    yield from _in_named(plugin.headers)
    yield from _in_named(plugin.env)
    yield from _in_named({name: os.environ.get(name, "") for name in plugin.pass_env})
    yield from _in_command(plugin.command)


def _in_model(model: ModelSpec) -> Iterator[str]:
    yield model.api_key or ""
    yield os.environ.get(model.api_key_env or "", "")
    yield from _in_named(model.headers)
    for address in model.base_urls:
        yield from _in_address(address)


def _in_named(values: Mapping[str, str]) -> Iterator[str]:
    """The secrets among headers, variables or query fields, which also hold ordinary settings."""
    for name, value in values.items():
        if "://" in value:
            yield from _in_address(value)
        if name.upper().endswith(_SECRET_NAMES) and not _is_existing_path(value):
            yield value
        token = re.sub(r"(?i)^(bearer|basic|token) +", "", value)  # it may be printed without its scheme
        if token != value or (_looks_like_token(value) and not name.upper().endswith(_PUBLIC_NAMES)):
            yield token


def _in_address(address: str) -> Iterator[str]:
    base, _, query = address.partition("?")
    user_and_password = base.partition("://")[2].rpartition("@")[0]
    user, _, password = user_and_password.partition(":")
    if password or _looks_like_token(user):
        yield from (password or user, unquote(password or user))
    for field in filter(None, query.split("&")):
        name, _, value = field.partition("=")
        yield from _in_named({name: value})
        yield from _in_named({name: unquote(value)})


def _in_command(words: tuple[str, ...]) -> Iterator[str]:
    """The secrets in a Plugin's command: `--api-key VALUE`, `--api-key=VALUE`, and those of its addresses."""
    for word, next_word in zip(words, (*words[1:], ""), strict=False):
        name, _, value = word.partition("=")
        if "://" in word:
            yield from _in_address(word)
        elif name.upper().endswith(_SECRET_NAMES) and (value or name.startswith("-")):
            yield from _in_named({name: value or next_word})


def _looks_like_token(value: str) -> bool:
    is_location = "://" in value or value.startswith(("~", "./")) or _is_existing_path(value)
    return len(value) >= _TOKEN_LENGTH and " " not in value and not is_location


def _is_word(value: str) -> bool:
    """Such as the value of `SORT_KEY=created_at`."""
    letters = value.replace("_", "").replace("-", "")
    return len(value) < _TOKEN_LENGTH and letters.isalpha() and (letters.islower() or letters.istitle())


def _is_existing_path(value: str) -> bool:
    return os.path.isabs(value) and os.path.exists(value)
