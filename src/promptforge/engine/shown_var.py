"""What the end of a section shows of `var`, at a cost that grows only with the number of sections.

Lua reports the fields that a section changed. They are kept in `Chain.var_changes`, apart from the chain's snapshot,
because arms that share a snapshot also share the work of decoding it.
"""

from promptforge.engine.state import SectionEntry

_FIRST_ALLOWANCE = 256 * 1024
_ALLOWANCE_PER_SECTION = 256
_UNLIMITED = 2**62
_SMALL_VAR = 1024  # characters of JSON; repeating so few after every section costs little
_FEW_FIELDS = 64


class Allowance:
    """The characters of `var` that a run may still encode for its record.

    A loop that adds to a long list would otherwise encode the whole list at every turn. A report finds what was
    withheld by running the recorded answers through a core again.
    """

    def __init__(self, is_unlimited: bool) -> None:
        self._left = _UNLIMITED if is_unlimited else _FIRST_ALLOWANCE

    def grant(self) -> int:
        """How many the section that is ending may use."""
        self._left += _ALLOWANCE_PER_SECTION
        return self._left

    def spend(self, characters: int) -> None:
        self._left -= characters

    def use_up(self) -> None:
        """Lua has counted that many, only to find that they were not enough."""
        self._left = 0


def shown_var(entry: SectionEntry) -> tuple[dict[str, str] | None, bool]:
    """The fields to show, as JSON text, and whether they are all of `var` or only what the section changed."""
    if entry.withholds_var:
        return None, False
    snapshot, changes = entry.chain.var, entry.chain.var_changes
    if not snapshot and not changes:
        return {}, True
    changed = {name: text for name in sorted(entry.changed_var_fields) if (text := changes[name])}
    if len(snapshot) + len(changes) > _FEW_FIELDS:
        return changed, False
    whole = {name: text for name, text in sorted({**snapshot, **changes}.items()) if text}
    unchanged_size = sum(len(text) for name, text in whole.items() if name not in changed)
    return (whole, True) if unchanged_size <= _SMALL_VAR else (changed, False)
