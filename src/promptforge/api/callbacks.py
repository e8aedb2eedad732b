"""The caller's functions: `on_event`, `ask` and `confirm`, and those that stand for models and tools."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from typing import Any, TypeVar

import msgspec

from promptforge.api.background import CallBack
from promptforge.api.options import (
    CallbackOptions,
    CommonOptions,
    Plugin,
    function_name,
    models_by_role,
)
from promptforge.api.stream import Feed
from promptforge.base.threads import in_thread, on_loop
from promptforge.config.settings import Config, ModelSpec, PluginSpec
from promptforge.contract.chat import Message
from promptforge.contract.effects import Unanswered
from promptforge.contract.errors import usage_error
from promptforge.contract.events import Event
from promptforge.contract.plugins import BUILT_IN
from promptforge.models.in_process import function_model
from promptforge.runtime.hooks import Hooks

T = TypeVar("T")

_KINDS_FOR_ON_EVENT = frozenset(
    {"log", "warning", "enter", "leave", "progress", "text", "reply", "retry", "deferred", "delay"}
)
_KINDS_FOR_A_STREAM = _KINDS_FOR_ON_EVENT | {"tool", "tool_result", "question"}


class Callbacks:
    """They are called from the loop that made this, and outside the run, so that it never meets their exceptions.

    With `call_back`, plain functions are called in the thread that waits for the run.
    """

    def __init__(self, options: CallbackOptions, call_back: CallBack | None, feed: Feed | None) -> None:
        self.loop = asyncio.get_running_loop()
        self._options, self._call_back, self._feed = options, call_back, feed
        self._events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._turn = asyncio.Lock()

    def hooks(self) -> Hooks:
        options, feed = self._options, self._feed
        emit = self._queue_event if feed or options.get("on_event") else None
        return function_hooks(options).replace(
            operator=self if options.get("ask") or options.get("confirm") else None,
            on_event=emit,
            on_notice=emit,
            streams_text=emit is not None,
            wait_for_reader=feed.wait_for_reader if feed else None,
        )

    def _queue_event(self, event: Event) -> None:
        """Safe from any thread."""
        if self._feed and event.kind in _KINDS_FOR_A_STREAM:
            self._feed.put(msgspec.structs.replace(event))  # a copy, since it may join more text to it
        if event.kind in _KINDS_FOR_ON_EVENT and self._options.get("on_event") and not self.loop.is_closed():
            self.loop.call_soon_threadsafe(self._events.put_nowait, event)

    async def report_events_of(self, work: Awaitable[T]) -> T:
        """Awaits `work`, and meanwhile hands its events to `on_event`. An exception there cancels it."""
        if not (on_event := self._options.get("on_event")):
            return await work
        task = asyncio.ensure_future(work)
        task.add_done_callback(lambda _: self._events.put_nowait(None))
        try:
            while event := await self._events.get():
                await _settled(await self._call_back(partial(on_event, event)) if self._call_back else on_event(event))
                self._events.task_done()
        except BaseException as error:
            if task.cancel(str(error) if isinstance(error, asyncio.CancelledError) else None):
                await asyncio.wait([task])
            raise
        return task.result()

    async def ask(self, text: str) -> str:
        if not callable(ask := self._options.get("ask")):
            raise Unanswered("nobody is there to answer", hint="pass `ask=`")
        answer = await on_loop(self.loop, partial(self._answer, ask, text))
        if not isinstance(answer, str):
            raise TypeError(f"`ask` must return a string, not {type(answer).__name__}")
        return answer

    async def confirm(self, tag: str, text: str) -> bool:
        if not (confirm := self._options.get("confirm")):
            raise Unanswered("Confirm failed: nobody is there to ask", hint="pass `confirm=` or `yes=True`")
        answer = await on_loop(self.loop, partial(self._answer, confirm, f"{tag}: {text}"))
        if answer not in (True, False):  # "no" is truthy
            raise TypeError(f"`confirm` must return True or False, not {type(answer).__name__}")
        return bool(answer)

    async def _answer(self, function: Callable[[str], Any], text: str) -> Any:
        async with self._turn:
            await asyncio.sleep(0)  # the events that led up to the question are queued, and come first
            await self._events.join()
            if iscoroutinefunction(function):
                return await function(text)
            return await _settled(await (self._call_back or in_thread)(partial(function, text)))


async def _settled(value: Any) -> Any:
    return await value if isawaitable(value) else value


def function_hooks(options: CommonOptions) -> Hooks:
    """The caller's own models and Plugins. Its async functions run on the current loop."""
    return Hooks(plugins=_plugin_specs(options), models=_function_models(options), tool_loop=asyncio.get_running_loop())


def with_functions(config: Config, hooks: Hooks) -> Config:
    return replace(config, models={**config.models, **hooks.models}, plugins={**config.plugins, **hooks.plugins})


def _plugin_specs(options: CommonOptions) -> dict[str, PluginSpec]:
    specs = {}
    for name, given in (options.get("plugins") or {}).items():
        plugin = given if isinstance(given, Plugin) else Plugin(given)
        if not isinstance(plugin.functions, Sequence) or not all(map(callable, plugin.functions)):
            raise TypeError(f"the Plugin {name} must be a list of functions")
        if name in BUILT_IN:
            raise usage_error(f"{name} is built in, and cannot be replaced")
        ask = plugin.ask if isinstance(plugin.ask, bool) else tuple(plugin.ask)
        specs[name] = PluginSpec(functions=plugin.functions, trusted=plugin.trusted, ask=ask)
    return specs


def _function_models(options: CommonOptions) -> dict[str, ModelSpec]:
    """Like tools, async ones run on the current loop and plain ones in threads."""
    loop = asyncio.get_running_loop()
    specs = [
        function_model(function_name(model, role), partial(_call_on, loop, model))
        for role, model in models_by_role(options.get("model")).items()
        if not isinstance(model, str)
    ]
    return {spec.name: spec for spec in specs}


async def _call_on(loop: asyncio.AbstractEventLoop, function: Callable[..., Any], messages: list[Message]) -> object:
    if iscoroutinefunction(function):
        return await on_loop(loop, partial(function, messages))
    reply = await in_thread(function, messages)
    return await on_loop(loop, lambda: reply) if isawaitable(reply) else reply
