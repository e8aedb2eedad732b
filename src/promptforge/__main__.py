"""The `promptforge` program."""

import gc
import sys
from contextlib import suppress

_OPEN_FILES = 10_240  # each model call in flight holds a socket, and the usual allowance is 256 or 1,024


def main(words: list[str] | None = None) -> None:
    # Python's default suits programs that make many cycles. Here it costs a fifth of a large fan-out, and of start-up.
    # Starting makes about 75,000 objects, so a short run never collects.
    gc.set_threshold(100_000, 20, 20)
    _allow_more_open_files()
    from promptforge.cli import main as commands

    if sys.platform == "win32":
        from promptforge.cli.windows import set_up_streams

        set_up_streams()
    takes_only_paths = len(sys.argv) > 1 and sys.argv[1] in ("check", "test", "serve")
    try:
        # Windows leaves wildcards to the program, but click would also expand them, and `$NAME`, in a prompt's text.
        commands(words, prog_name="promptforge", windows_expand_args=takes_only_paths)
    finally:
        gc.freeze()  # the process is ending, so a last collection would be wasted


def do() -> None:
    """The `promptforge-do` program, for editor plugins, which start a program without a shell."""
    main(["do", *sys.argv[1:]])


def _allow_more_open_files() -> None:
    if sys.platform == "win32":
        return
    import resource

    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= allowed < _OPEN_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most if 0 <= most < _OPEN_FILES else _OPEN_FILES, most))


if __name__ == "__main__":
    main()
