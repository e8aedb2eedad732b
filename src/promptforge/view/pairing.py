"""Pairs the calls of two runs, as a diff pairs lines. A call's id is no help, since one more call renumbers the rest.

Calls with the same request are paired first, wherever they are. A call that is left over may be an edit of one that
the other run has left over between the same two pairs. That is looked for within each arm, and then in the whole run.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

_MOST_CANDIDATES = 500_000  # the pairs of equal keys that one search considers
_MOST_WEIGHED = 900  # the pairs of calls in one gap whose texts are compared
_ALIKE = 0.5  # calls in sections of different names must share this part of their words


@dataclass(slots=True, eq=False)
class Call:
    row: int
    kind: str
    sections: tuple[str, ...]  # the names of those around it
    members: tuple[str, ...]  # of the arms around it
    request: str
    partner: "Call | None" = None
    has_moved: bool = False


Calls = Sequence[Call]
Key = Callable[[Call], Hashable]
Pair = tuple[Call | None, Call | None]


def paired(left: Calls, right: Calls) -> list[Pair]:
    """Every call once, in the order of the right side. Both sides must be in the order of their programs."""
    for key in attrgetter("sections", "members", "kind", "request"), attrgetter("members", "kind", "request"):
        _pair_in_order(left, right, key)
        _pair_in_any_order(left, right, key)
    for depth in range(max((len(call.members) for call in left), default=0), -1, -1):
        right_arms = _arms(right, depth)
        for members, calls in _arms(left, depth).items():
            if _single(calls) and _single(others := right_arms.get(members, ())):
                for gap in _gaps(calls, others):
                    _pair_edits(*gap)
    return list(_merged(left, right))


def common_subsequence(left: Sequence[Hashable], right: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The indexes of a longest one, by Hunt and Szymanski's method.

    Very many equal keys would take quadratic time. Each is then tried only against those of about its own rank.
    """
    start, end = shared_ends(left, right)
    middle = _longest_chain(_candidates(left[start : len(left) - end], right[start : len(right) - end]))
    return [
        *((index, index) for index in range(start)),
        *((start + one, start + other) for one, other in middle),
        *((len(left) - count, len(right) - count) for count in range(end, 0, -1)),
    ]


def shared_ends(left: Sequence[Hashable], right: Sequence[Hashable]) -> tuple[int, int]:
    """How many items both start with, and how many of the others both end with."""
    shorter = min(len(left), len(right))
    start = next((index for index in range(shorter) if left[index] != right[index]), shorter)
    end = next((count for count in range(shorter - start) if left[-1 - count] != right[-1 - count]), shorter - start)
    return start, end


def _candidates(left: Sequence[Hashable], right: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    places: dict[Hashable, list[int]] = defaultdict(list)
    for index, key in enumerate(right):
        places[key].append(index)
    reach = 1 + _MOST_CANDIDATES // (2 * len(left) + 1)
    ranks: dict[Hashable, int] = defaultdict(int)
    for index, key in enumerate(left):
        if key in places:
            rank = ranks[key]
            ranks[key] += 1
            # Backwards, so that no chain takes two candidates of one key.
            yield from ((index, other) for other in reversed(places[key][max(0, rank - reach) : rank + reach + 1]))


def _longest_chain(candidates: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most candidates whose second indexes rise."""
    ends: list[int] = []  # for each length, the least index at which a chain of that length ends
    last_links: list[int] = []  # and that chain's last link
    links: list[tuple[int, int, int]] = []  # a candidate, and the link before it
    for one, other in candidates:
        length = bisect_left(ends, other)
        if ends[length : length + 1] != [other]:
            links.append((one, other, last_links[length - 1] if length else -1))
            ends[length : length + 1], last_links[length : length + 1] = [other], [len(links) - 1]
    chain, link = [], last_links[-1] if last_links else -1
    while link >= 0:
        one, other, link = links[link]
        chain.append((one, other))
    return chain[::-1]


def _single(calls: Calls) -> list[Call]:
    return [call for call in calls if not call.partner]


def _grouped(calls: Calls, key: Key) -> dict[Hashable, list[Call]]:
    groups = defaultdict(list)
    for call in calls:
        groups[key(call)].append(call)
    return groups


def _arms(calls: Calls, depth: int) -> dict[Hashable, list[Call]]:
    """The calls within each arm that is nested so deep. At depth 0, the whole run is the one arm."""
    return _grouped([call for call in calls if len(call.members) >= depth], lambda call: call.members[:depth])


def _join(one: Call, other: Call) -> None:
    one.partner, other.partner = other, one


def _pair_in_order(left: Calls, right: Calls, key: Key) -> None:
    left, right = _single(left), _single(right)
    for one, other in common_subsequence(list(map(key, left)), list(map(key, right))):
        _join(left[one], right[other])


def _pair_in_any_order(left: Calls, right: Calls, key: Key) -> None:
    waiting = {name: deque(group) for name, group in _grouped(_single(right), key).items()}
    for call in _single(left):
        if others := waiting.get(key(call)):
            _join(call, others.popleft())


def _anchors(left: Calls, right: Calls) -> list[tuple[int, int]]:
    """The indexes of the most pairs that both sides have in the same order."""
    indexes = {call: index for index, call in enumerate(right)}
    return _longest_chain((one, indexes[call.partner]) for one, call in enumerate(left) if call.partner in indexes)


def _gaps(left: Calls, right: Calls) -> Iterator[tuple[Calls, Calls]]:
    """The single calls between each two anchors, where both sides have some."""
    left_from = right_from = 0
    for left_to, right_to in [*_anchors(left, right), (len(left), len(right))]:
        if (ones := _single(left[left_from:left_to])) and (others := _single(right[right_from:right_to])):
            yield ones, others
        left_from, right_from = left_to + 1, right_to + 1


def _pair_edits(left: Calls, right: Calls) -> None:
    is_one_edit = len(left) == len(right) == 1 and left[0].sections == right[0].sections
    if not is_one_edit and len(left) * len(right) <= _MOST_WEIGHED:
        _pair_the_most_alike(left, right)
        return
    _pair_in_order(left, right, attrgetter("kind", "request"))
    for gap in _gaps(left, right):
        _pair_in_order(*gap, attrgetter("sections", "kind"))


def _pair_the_most_alike(left: Calls, right: Calls) -> None:
    """Takes the pairs, in order, whose weights have the greatest sum."""
    words = {call: set(call.request.split()) for call in (*left, *right)}
    everywhere = len(set.intersection(*words.values()))  # these, as of a system text, do not tell the calls apart

    def weight(one: Call, other: Call) -> float:
        shared = len(words[one] & words[other])
        in_either = len(words[one]) + len(words[other]) - shared
        if one.kind != other.kind or (one.sections != other.sections and shared < _ALIKE * in_either):
            return 0
        likeness = (shared - everywhere) / (in_either - everywhere or 1)
        return likeness**2 + 0.001  # one close pair outweighs two loose ones, and any pair is better than none

    # best[i][j] is that sum for left[i:] and right[j:].
    best = [[0.0] * (len(right) + 1) for _ in range(len(left) + 1)]
    for i in reversed(range(len(left))):
        for j in reversed(range(len(right))):
            best[i][j] = max(best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + weight(left[i], right[j]))
    i = j = 0
    while best[i][j]:
        if (gain := weight(left[i], right[j])) and best[i][j] == best[i + 1][j + 1] + gain:
            _join(left[i], right[j])
            i, j = i + 1, j + 1
        elif best[i][j] == best[i + 1][j]:
            i += 1
        else:
            j += 1


def _merged(left: Calls, right: Calls) -> Iterator[Pair]:
    left_from = right_from = 0
    for left_to, right_to in [*_anchors(left, right), (len(left), len(right))]:
        yield from ((call, None) for call in left[left_from:left_to] if not call.partner)
        for call in right[right_from:right_to]:
            call.has_moved = call.partner is not None
            yield call.partner, call
        if left_to < len(left):
            yield left[left_to], right[right_to]
        left_from, right_from = left_to + 1, right_to + 1
