import time
from pathlib import Path


def note(text: str, amount: int) -> str:
    """Add a line to the ledger."""
    with open("acts.log", "a") as log:
        log.write(f"note {text} {amount}\n")
    while Path(f"stall-{text}").exists():
        Path("stalled").touch()
        time.sleep(0.05)
    return f"<noted>{text}</noted>"
