"""When each step starts, and which model calls it waits for.

A step *acts* if it runs a command, asks or writes. Those steps keep the order of the file, with their dependencies
pulled ahead. Between two of them the order changes nothing, so it is the one in which most model calls overlap.
"""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from promptforge.contract.errors import Finding
from promptforge.pipeline.model import SIZES, Action, Pipeline
from promptforge.pipeline.pipes import read_pipe


class Turn(NamedTuple):
    action: Action
    reads: set[str]  # the steps that it waits for
    waits_for_all: bool  # it also waits for every model call under way, so that their failure keeps it from acting


def turns_of(pipeline: Pipeline, edition: int) -> list[Turn]:
    """The steps in the order in which they start, less those that a cycle holds up."""
    turns = [_turn(action, pipeline) for action in vibe_order(pipeline.actions)]
    if edition < 2:
        return [turn._replace(waits_for_all=turn.waits_for_all or turn.action.run == "value") for turn in turns]
    return _overlapped(_without_needless_waits(_in_file_order(turns, pipeline)))


def changes_the_world(action: Action, pipeline: Pipeline) -> bool:
    calls = (call for pipe in action.pipes() for call in read_pipe(pipe.text, pipeline.referable))
    return action.run == "cmd" or any(call.operator.acts for call in calls)


def _turn(action: Action, pipeline: Pipeline) -> Turn:
    calls = [call for pipe in action.pipes() for call in read_pipe(pipe.text, pipeline.referable)]
    reads = {source.text for source in action.sources()}.union(*(call.references for call in calls))
    return Turn(action, reads, waits_for_all=action.ask or changes_the_world(action, pipeline))


def _in_file_order(turns: list[Turn], pipeline: Pipeline) -> list[Turn]:
    """A `{tag}` in an operator's argument pulls that step ahead too, if Vibe Action would have had its value."""
    position = {action.tag: index for index, action in enumerate(pipeline.actions)}
    by_tag: dict[str, Turn] = {}
    needs: dict[str, Iterator[str]] = {}
    for turn in turns:
        needs[turn.action.tag] = iter(sorted(turn.reads & by_tag.keys(), key=position.__getitem__))
        by_tag[turn.action.tag] = turn

    placed: dict[str, Turn] = {}
    for tag in sorted(by_tag, key=position.__getitem__):
        path = [tag]  # not recursion, since a chain of steps may be thousands long
        while path:
            needed = next(needs[path[-1]], None)
            if needed is None:
                ready = path.pop()
                placed.setdefault(ready, by_tag[ready])
            else:
                path.append(needed)
    return list(placed.values())


def _without_needless_waits(turns: list[Turn]) -> list[Turn]:
    """A command that gathers text for a model step need not wait for earlier replies, unless one has a `reg` to pass.

    Otherwise "run, ask a model, run, ask a model" would send one request at a time.
    """
    read_by_models = {tag for turn in turns if turn.action.run in SIZES for tag in turn.reads}
    has_check = False
    relaxed = []
    for turn in turns:
        action = turn.action
        has_check = has_check or (action.run in SIZES and action.reg is not None)
        gathers = action.run == "cmd" and not action.ask and action.tag in read_by_models
        relaxed.append(turn._replace(waits_for_all=False) if gathers and not has_check else turn)
    return relaxed


def _overlapped(turns: list[Turn]) -> list[Turn]:
    """Between two steps that act, those come first that have fewer rounds of model calls before them."""
    rounds_until_done: dict[str, int] = {}
    rank: dict[str, tuple[int, int]] = {}
    acts_so_far = 0
    for turn in turns:
        action = turn.action
        rounds_before = max((rounds_until_done.get(tag, 0) for tag in turn.reads), default=0)
        rounds_until_done[action.tag] = rounds_before + 1 if action.run in SIZES else rounds_before
        if turn.waits_for_all or action.run == "cmd":
            acts_so_far += 1
            rank[action.tag] = acts_so_far, -1
        else:
            rank[action.tag] = acts_so_far, rounds_before
    return sorted(turns, key=lambda turn: rank[turn.action.tag])


def vibe_order(actions: list[Action]) -> list[Action]:
    """The steps in the order in which Vibe Action runs them, less those that a cycle holds up.

    That order still chooses the result, since existing files depend on it.
    The steps are queued breadth first. Each one at the head of the queue whose dependencies have run moves to a
    stack, and the top of that stack runs next.
    """
    needs = _dependencies(actions)
    queue = _breadth_first(needs)
    waiting = {tag: set(needed) for tag, needed in needs.items()}
    dependents = _dependents(needs)
    by_tag = {action.tag: action for action in actions}
    order: list[Action] = []
    ready: list[str] = []
    queue.reverse()
    while queue or ready:
        while queue and not waiting[queue[-1]]:
            ready.append(queue.pop())
        tag = ready.pop()
        order.append(by_tag[tag])
        for dependent in dependents[tag]:
            waiting[dependent].remove(tag)
    return order


def find_cycle(actions: list[Action]) -> Finding | None:
    try:
        TopologicalSorter(_dependencies(actions)).prepare()
    except CycleError as error:
        tags = error.args[1][::-1]
        first = next(action for action in actions if action.tag == tags[0])
        hint = " reads ".join(f"'{tag}'" for tag in tags)
        return Finding("error", "Circular dependency detected in actions", first.line, first.column, hint, code="cycle")
    return None


def _dependencies(actions: list[Action]) -> dict[str, list[str]]:
    steps = {action.tag for action in actions}
    return {
        action.tag: sorted({source.text for source in action.sources() if source.text in steps} - {action.tag})
        for action in actions
    }


def _dependents(needs: dict[str, list[str]]) -> dict[str, list[str]]:
    dependents: dict[str, list[str]] = {tag: [] for tag in needs}
    for tag, needed in needs.items():
        for dependency in needed:
            dependents[dependency].append(tag)
    return dependents


def _breadth_first(needs: dict[str, list[str]]) -> list[str]:
    unmet = {tag: len(needed) for tag, needed in needs.items()}
    dependents = _dependents(needs)
    queue = [tag for tag, count in unmet.items() if not count]
    for tag in queue:  # grows as it is read
        for dependent in dependents[tag]:
            unmet[dependent] -= 1
            if not unmet[dependent]:
                queue.append(dependent)
    return queue
