"""Run PromptForge prompts and Vibe Action pipelines."""

TYPE_CHECKING = False  # importing `typing` would take longer than all the rest
if TYPE_CHECKING:
    from promptforge.api import Event, Options, Plugin, Prompt, PromptError, Result, arun, load, run

__all__ = ["Event", "Options", "Plugin", "Prompt", "PromptError", "Result", "arun", "load", "run"]

if not TYPE_CHECKING:  # hidden, so that a type checker still rejects a misspelt name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from promptforge import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__} - {"TYPE_CHECKING"})
