"""Comparing two runs shows the edits that were made between them, and nothing else."""

import asyncio
import itertools
import random
import re
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.browsing import apart, run_file
from support.pipelines import source_of, step
from support.prompts import prompt_file, section
from support.recorded import asking

from promptforge.reports.recorded import read_run
from promptforge.runtime.runtime import Runtime
from promptforge.view import compare
from promptforge.view.pairing import Call, common_subsequence, paired
from promptforge.view.run_view import RunView

FRONT = "models: {w: {}}\nplugins: [promptforge/prompts]\n"


@pytest.fixture
def compared(server, monkeypatch):
    """The calls that differ between two runs, as the page gets them."""
    monkeypatch.setattr(compare, "CALLS_AT_ONCE", 1000)

    async def read(ids):
        async with Runtime() as runtime:
            return [RunView(await read_run(runtime, own)) for own in ids]

    return lambda *ids: compare.comparison(*apart(asyncio.run, read(ids)), 0)["calls"]


def changes(calls):
    """Each is its kind, and the request on either side where those differ."""

    def request(call, side):
        lines = [line[side] for line in dict(call["texts"]).get("request", ())]
        return lines[-1].removeprefix("user: ") if lines and lines[-1] else None

    return sorted(((call["change"], request(call, 0), request(call, 1)) for call in calls), key=str)


@dataclass
class Ask:
    number: int
    is_edited: bool = False

    def text(self, member=""):
        return f"ask{self.number} on{self.number} for{self.number} {'new' if self.is_edited else 'old'} {member}"


@dataclass
class Block:
    """A section, a fan-out's arm or a child prompt."""

    kind: str
    name: str
    steps: list = field(default_factory=list)
    members: list = field(default_factory=list)


class Program:
    def __init__(self, choose, is_pipeline):
        self.choose, self.is_pipeline, self.numbers = choose, is_pipeline, itertools.count()
        self.sections = [self.block("section") for _ in range(1 if is_pipeline else 3)]

    def block(self, kind):
        block = Block(kind, f"{kind}{next(self.numbers)}", [Ask(next(self.numbers)) for _ in range(2)])
        if kind == "arm":
            block.members = [f"m{next(self.numbers)}" for _ in range(3)]
        if kind == "section":
            block.steps += [self.step() for _ in range(5 if self.is_pipeline else 1)]
            self.choose.shuffle(block.steps)
        return block

    def step(self):
        return Ask(next(self.numbers)) if self.is_pipeline else self.block(self.choose.choice(["arm", "child"]))

    def blocks(self):
        return [*self.sections, *(own for block in self.sections for own in block.steps if isinstance(own, Block))]

    def edit(self):
        """Makes one edit, and gives its name."""
        choose = self.choose
        edits = ["insert", "delete", "change", "rename", "move"]
        edits += [] if self.is_pipeline else ["add member", "drop member", "swap members", "add block", "drop section"]
        edit, block = choose.choice(edits), choose.choice(self.blocks())
        if "member" in edit:
            block = choose.choice([own for own in self.blocks() if own.members] or [block])
        asks, members = [own for own in block.steps if isinstance(own, Ask)], block.members
        if edit == "insert":
            block.steps.insert(choose.randint(0, len(block.steps)), Ask(next(self.numbers)))
        elif edit == "delete" and len(block.steps) > 1:
            block.steps.remove(choose.choice(block.steps))
        elif edit == "change" and asks:
            choose.choice(asks).is_edited = True
        elif edit == "rename":
            block.name += "x"
        elif edit == "move":
            block.steps.append(block.steps.pop(0))
        elif edit == "add member" and members:
            members.insert(choose.choice([0, 1]), f"m{next(self.numbers)}")
        elif edit == "drop member" and len(members) > 1:
            members.remove(choose.choice(members))
        elif edit == "swap members":
            members.reverse()
        elif edit == "add block":
            self.sections.insert(choose.randint(0, len(self.sections)), self.block("section"))
        elif edit == "drop section" and len(self.sections) > 1:
            self.sections.remove(choose.choice(self.sections))
        return edit

    def requests(self):
        """The text of each, in order, by the call and the member that make it."""
        found = {}
        for own in (own for block in self.sections for own in block.steps):
            members, asks = ([""], [own]) if isinstance(own, Ask) else (own.members or [""], own.steps)
            found |= {(ask.number, member): ask.text(member) for member in members for ask in asks}
        return found

    def run(self):
        if self.is_pipeline:
            [block] = self.sections
            steps = [step(f"tag_{block.name}_{ask.number}", "small", ask.text()) for ask in block.steps]
            return run_file(source_of(*steps), name="p.yaml")
        return run_file(prompt_of(self.sections))


def prompt_of(sections):
    body = section("# T", "models.default('w')")
    for block in sections:
        body += section(f"## {block.name}", "\n".join(map(lua_of, block.steps)))
        for arm in (own for own in block.steps if isinstance(own, Block) and own.members):
            body += section(f"### {arm.name}", "\n".join(f"models.infer('{ask.text()}' .. item)" for ask in arm.steps))
    return prompt_file(body, FRONT)


def lua_of(own):
    if isinstance(own, Ask):
        return f"models.infer('{own.text()}')"
    if own.members:
        return f"fanout('### {own.name}', {{{', '.join(map(repr, own.members))}}})"
    file = f"{own.name.rstrip('x')}.md"  # its name is in its calls' role, so renaming the file would change them
    Path(file).write_text(prompt_of([own]))
    return f"prompts.run('./{file}')"


def longest_rise(numbers):
    lengths = []
    for number in numbers:
        lengths.append(1 + max((own for own, earlier in zip(lengths, numbers) if earlier < number), default=0))  # noqa: B905
    return max(lengths, default=0)


@pytest.mark.parametrize("seed", range(40))
def test_a_program_is_edited_at_random(seed, compared):
    choose = random.Random(seed)
    program = Program(choose, is_pipeline=seed % 4 == 0)
    before, older = program.requests(), program.run()
    edits = [program.edit() for _ in range(choose.randint(1, 4))]
    after, found = program.requests(), changes(compared(program.run(), older))

    assert {old for _, old, _ in found if old} == set(before.values()) - set(after.values()), edits
    assert {new for _, _, new in found if new} == set(after.values()) - set(before.values()), edits
    # As in a diff, what is put in the place of something else may count as a change of it, and an edit that also moves
    # may count as two. Otherwise the kinds are exact.
    kept = [key for key in before if key in after]
    moves = len(kept) - longest_rise([list(after).index(key) for key in kept])
    edited = [("changed", before[key], after[key]) for key in kept if before[key] != after[key]]
    removed = [("removed", before[key], None) for key in before if key not in after]
    added = [("added", None, after[key]) for key in after if key not in before]
    if "move" not in edits:
        assert set(edited) <= set(found), edits
    if not (added and removed) and not (edited and moves):
        assert found == sorted([*edited, *removed, *added, *[("moved", None, None)] * moves], key=str), edits


def test_a_new_member_owns_the_calls_that_every_arm_makes_alike(compared):
    def fanning(members, text):
        arm = section("### Arm", f"models.infer('the same') models.infer('{text} ' .. item)")
        return run_file(asking(f"fanout('### Arm', {members})", arm))

    older = fanning("{'a', 'b', 'c'}", "say")
    titles = [call["titles"] for call in compared(older, fanning("{'new', 'a', 'b', 'c'}", "say"))]
    assert titles == [[None, "w in Arm, member 1: new"]] * 2
    reworded = changes(compared(older, fanning("{'new', 'c', 'b', 'a'}", "tell")))
    assert [own for own in reworded if own[0] == "changed"] == [("changed", f"say {m}", f"tell {m}") for m in "abc"]


def test_members_that_all_differ_are_paired_in_order(compared):
    arm = section("### Arm", "models.infer(item)")
    ids = [run_file(asking(f"fanout('### Arm', {members})", arm)) for members in ("{'a', 'b'}", "{'c', 'd'}")]
    assert changes(compared(*ids)) == [("changed", "a", "c"), ("changed", "b", "d")]


@pytest.mark.parametrize(
    ("one", "other", "shown"),
    [
        (r"\27[31mx", r"\27[32mx", r"\\x1b\[31mx.*\\x1b\[32mx"),
        (r"a\u{202e}b", "ab", r"\\u\{202e\}"),
        (r"a\r\nb", r"a\nb", "only in their line endings"),
    ],
)
def test_what_cannot_be_seen_still_differs(one, other, shown, compared):
    [call] = compared(*(run_file(asking(f"models.infer('{text}')")) for text in (one, other)))
    assert call["change"] == "changed" and re.search(shown, str(call["texts"]).replace("\\\\", "\\"))


@given(*[st.text("abc", max_size=12)] * 2)
def test_a_common_subsequence_is_a_longest_one(left, right):
    lengths = [0] * (len(right) + 1)
    for letter in left:
        earlier = lengths[:]
        for index, other in enumerate(right):
            lengths[index + 1] = earlier[index] + 1 if letter == other else max(earlier[index + 1], lengths[index])
    pairs = common_subsequence(left, right)
    assert len(pairs) == lengths[-1] and all(left[one] == right[other] for one, other in pairs)
    assert all(one[0] < other[0] and one[1] < other[1] for one, other in itertools.pairwise(pairs))


def test_a_long_run_of_repeated_requests_is_paired():
    def calls(requests):
        return [Call(row, "chat", ("Main",), (), request) for row, request in enumerate(requests)]

    repeated = ["ping", "pong"] * 5000
    pairs = paired(calls([*repeated, "last"]), calls(["first", *repeated]))
    unpaired = [(one or other).request for one, other in pairs if not (one and other) or other.has_moved]
    assert unpaired == ["first", "last"]
