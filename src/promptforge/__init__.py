"""Run PromptForge prompts and Vibe Action pipelines."""

TYPE_CHECKING = False  # importing `typing` would take longer than all the rest
if TYPE_CHECKING:
    from promptforge.api import *  # noqa: F403
else:  # hidden, so that a type checker still rejects a misspelt name

    def __getattr__(name: str) -> object:
        """The API is imported when it is first used."""
        if name == "__all__" or not name.startswith("_"):
            from importlib import import_module

            api = import_module("promptforge.api")
            if name == "__all__" or name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")} - {"TYPE_CHECKING"})
