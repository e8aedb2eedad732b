"""The `promptforge` program."""

import gc


def main() -> None:
    # Python's default suits programs that make many cycles. Here it costs a fifth of a large fan-out, and of start-up.
    gc.set_threshold(50_000, 20, 20)
    from promptforge.cli import main as commands

    try:
        commands(prog_name="promptforge")
    finally:
        gc.freeze()  # the process is ending, so a last collection would be wasted


if __name__ == "__main__":
    main()
