"""Python Plugins: each public function of a file is a tool."""

import asyncio
import inspect
import math
import threading
import traceback
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import pydantic_core

from promptforge.base.threads import in_thread
from promptforge.config.settings import PluginSpec
from promptforge.contract.effects import EffectError
from promptforge.contract.setup import Tool
from promptforge.plugins.neighbours import import_plugin
from promptforge.plugins.signature import Signature
from promptforge.plugins.tool import Arguments, Runnable, path_names

Function = Callable[..., Any]
NamedFunctions = tuple[tuple[str, Function], ...]

_functions_by_file: dict[Path, NamedFunctions] = {}
_importing = threading.Lock()


async def python_tools(spec: PluginSpec) -> list[Runnable]:
    """The tools of a Plugin's file, or of the functions that the host program passed."""
    if spec.python is None:
        functions = tuple((_name(function), function) for function in spec.functions)
        if all(isinstance(function, Hashable) for function in spec.functions):
            return _cached_tools(functions, spec.trusted)
        return _tools(functions, spec.trusted)
    if spec.python not in _functions_by_file:
        await in_thread(_load, spec.python)
    return _cached_tools(_functions_by_file[spec.python], spec.trusted)


def _name(function: Function) -> str:
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def _load(path: Path) -> None:
    with _importing:
        if path in _functions_by_file:
            return
        functions = _public_functions(_import(path))
        if not functions:
            raise EffectError(f"{path} defines no public function", hint="a function that it imports is not a tool")
        _functions_by_file[path] = functions


def _import(path: Path) -> ModuleType:
    if not path.is_file():
        raise EffectError(f"there is no file {path}")
    try:
        return import_plugin(path)
    except SyntaxError as error:
        raise EffectError(f"{error.filename or path}:{error.lineno or 1}: SyntaxError: {error.msg}") from None
    except (Exception, SystemExit) as error:
        raise EffectError(_located(error, str(path))) from None


def _public_functions(module: ModuleType) -> NamedFunctions:
    return tuple(
        (name, value)
        for name, value in vars(module).items()
        if not name.startswith("_")
        and name in getattr(module, "__all__", [name])
        and inspect.isroutine(value)
        and getattr(value, "__module__", None) == module.__name__
    )


def _tools(functions: NamedFunctions, trusted: bool) -> list[Runnable]:
    names = path_names([name for name, _ in functions])
    return [_runnable(name, function, trusted) for name, (_, function) in zip(names, functions, strict=True)]


_cached_tools = lru_cache(maxsize=256)(_tools)  # pydantic takes milliseconds for each signature


def _runnable(name: str, function: Function, trusted: bool) -> Runnable:
    try:
        signature = Signature(function)
    except Exception as error:  # annotations are the user's code, and can raise anything
        reason = str(error).partition("\n")[0].partition(". ")[0]
        hint = "annotate it with types that JSON can hold, or start its name with `_` if it is no tool"
        raise EffectError(f"cannot make a tool of `{_name(function)}`: {reason}", hint=hint) from None
    # Untrusted text reaches a script inside an envelope, which is not JSON.
    structured = trusted and signature.returns_data
    tool = Tool(name, signature.description, signature.schema, structured)
    return Runnable(tool, partial(_run, function, signature, structured), trusted)


async def _run(function: Function, signature: Signature, structured: bool, arguments: Arguments) -> str:
    try:
        call = signature.bind(arguments)
        if inspect.iscoroutinefunction(function):
            result = call()
        else:
            result = await in_thread(_call_blocking, call)
        if inspect.isawaitable(result):
            result = await result
        return _result_text(result, structured)
    except EffectError:
        raise
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        raise _failure(error, function) from None


def _call_blocking(call: partial[Any]) -> Any:
    try:
        result = call()
        return list(result) if inspect.isgenerator(result) else result
    except BaseException as error:  # caught here since a future cannot carry StopIteration
        raise _failure(error, call.func) from None


def _result_text(result: Any, structured: bool) -> str:
    if not structured and isinstance(result, str):
        return _encodable(result)
    try:
        data = pydantic_core.to_jsonable_python(result, fallback=_from_numpy)
        _refuse_non_finite(data, "result")
        if not structured and isinstance(data, str | None):
            return data or ""
        return pydantic_core.to_json(data).decode()
    except ValueError as error:
        raise EffectError(f"the tool's result has no JSON form: {error}") from None


def _from_numpy(value: Any) -> Any:
    if not any(kind.__module__ == "numpy" for kind in type(value).__mro__):
        raise ValueError(f"it holds a {type(value).__name__}")
    # `tolist` would give a count of nanoseconds for a date.
    return (value.astype(str) if value.dtype.kind in "mM" else value).tolist()


def _refuse_non_finite(data: Any, path: str) -> None:
    if isinstance(data, float) and not math.isfinite(data):
        raise ValueError(f"{path} is {data}")
    if isinstance(data, dict):
        for key, item in data.items():
            _refuse_non_finite(item, f"{path}.{key}")
    elif isinstance(data, list):
        for index, item in enumerate(data):
            _refuse_non_finite(item, f"{path}[{index}]")


def _failure(error: BaseException, function: Function) -> EffectError:
    message = f"the tool exited: {error.code}" if isinstance(error, SystemExit) else str(error)
    if isinstance(error, KeyError):  # its text is only the key
        message = f"KeyError: {message}"
    code = getattr(inspect.unwrap(function), "__code__", None)
    detail = _located(error, code.co_filename) if code else None
    return EffectError(_encodable(message or type(error).__name__), detail)


def _located(error: BaseException, file: str) -> str:
    """The error, after the last line of the user's own file that it passed through."""
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
    location = f"{file}:{lines[-1]}" if lines else file
    return _encodable(f"{location}: {type(error).__name__}: {error}")


def _encodable(text: str) -> str:
    """A Python string may hold lone surrogates, which neither Lua nor JSON takes."""
    return text if text.isascii() else text.encode(errors="replace").decode()
