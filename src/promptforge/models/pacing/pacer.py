"""When one endpoint may be sent its next request. It does no I/O, and is told the time.

A request goes when all of these allow it: the limits in the server's headers (`allowance.py`), the rate found from its
refusals (`RefusalRate`), the number in flight (`Window`), and any pause that the server asked for.
"""

import math
from collections import deque
from collections.abc import Mapping

from promptforge.models.pacing.allowance import Allowance, Told

# For `RefusalRate`.
_FEWEST_MEASURED = 8  # requests
_SLOW_MEASURE_SECONDS = 3.0  # after this long, two requests will do
_MEASURES_KEPT = 32
_RECENT_SECONDS = 2.0
_IDLE_SECONDS = 5.0
# With no refusal, the rate doubles after this many requests or seconds, and ever faster from then on.
_DOUBLING_REQUESTS, _DOUBLING_SECONDS = 300, 120
_QUICKEST_DOUBLING_SECONDS = 6  # however many requests that is
_MOST_DOUBLINGS = 10

# For `Window`.
FIRST_SIZE = 8
LARGEST_SIZE = 4096
_FAST_GROWTH, _SLOW_GROWTH = 2.0, 0.5  # for each prompt reply, before and after the first sign of a queue
_NOISE_SECONDS = 0.1
_SHORTEST_ROUND, _LONGEST_ROUND = 4, 32  # replies

# For `Pacer`.
_SHORTEST_SLEEP = 0.001
_CATCH_UP_SECONDS = 0.02  # timers fire late, and that must not lower the rate
_BURST_SPACING = 0.001  # a burst that is counted long before it can all be sent would be counted wrongly
_QUICK_SERVER_SECONDS = 0.05
_MOST_UNHEARD = 512  # requests sent in the time that a reply takes to begin, while no limit is known
_FALSE_START_SECONDS = 0.05
_THICK_REFUSALS, _AMONG_REQUESTS = 3, 12


class RefusalRate:
    """The rate of requests that an endpoint takes, found from its 429s.

    A refusal means that the server's bucket was empty. So what it took between two refusals is at most its rate, and is
    exactly that if we kept it busy. The best recent measure is the rate to keep, and it creeps up in case the limit
    has.
    """

    def __init__(self) -> None:
        self._rate: float | None = None
        self._set_at, self._sent_since = 0.0, 0
        self._measures: deque[float] = deque(maxlen=_MEASURES_KEPT)
        self._sent_times: deque[float] = deque(maxlen=1024)
        self._start: tuple[int, float] | None = None  # the number and time of the request that a measure starts from
        self._refused = 0  # since then

    def per_second(self, now: float) -> float | None:
        """None if no limit is known, or the last sign of one is long past."""
        if self._rate is None:
            return None
        requests = max(_DOUBLING_REQUESTS, self._rate * _QUICKEST_DOUBLING_SECONDS)
        doublings = (self._sent_since / requests) ** 2 + ((now - self._set_at) / _DOUBLING_SECONDS) ** 2
        return self._rate * 2.0**doublings if doublings < _MOST_DOUBLINGS else None

    def sent(self, now: float, idle_seconds: float) -> None:
        """`idle_seconds` is for how long a request could have gone, and none did."""
        self._sent_times.append(now)
        self._sent_since += 1
        if idle_seconds > _IDLE_SECONDS:
            self._start = None

    def count_refusal(self) -> None:
        self._refused += 1

    def limit_reached(self, number: int, sent_at: float, now: float) -> None:
        """Takes the first refused request of a spell of them, before it is counted."""
        if self._start is None or (self._rate is not None and self.per_second(now) is None):
            # What went just now includes the server's allowance for a burst, so this errs on the high side.
            recent = sum(time > now - _RECENT_SECONDS for time in self._sent_times)
            self._rate = recent / _RECENT_SECONDS if recent > _FEWEST_MEASURED else None
            self._measures.clear()
            self._start, self._refused = (number, sent_at), 0
        else:
            taken, seconds = number - self._start[0] - self._refused, sent_at - self._start[1]
            if seconds > 0 and taken >= (2 if seconds > _SLOW_MEASURE_SECONDS else _FEWEST_MEASURED):
                self._measures.append(taken / seconds)
                self._rate = max(self._measures)
                self._start, self._refused = (number, sent_at), 0
        self._set_at, self._sent_since = now, 0


class Window:
    """How many requests may be in flight, found from how long their replies take to begin.

    The window grows with each reply that begins promptly. When a whole round of them begin late, even the luckiest, the
    server has a standing queue, and the window is halved. If the server has only become slower, halving ends with a
    request that goes alone, and its wait is the new measure of prompt.
    """

    def __init__(self) -> None:
        self.size: float = FIRST_SIZE
        self.usual_wait: float | None = None  # for a reply to begin, with no queue
        self._growth = _FAST_GROWTH
        self._round: list[float] = []
        self._shrunk_at = float("-inf")

    def reply_began(self, sent_at: float, went_alone: bool, in_flight: int, now: float) -> None:
        wait = now - sent_at
        if went_alone or self.usual_wait is None:
            self.usual_wait = wait
            self._round.clear()
        longest_prompt_wait = 2 * self.usual_wait + _NOISE_SECONDS
        if wait <= longest_prompt_wait:
            self.grow(in_flight)
        if sent_at < self._shrunk_at:
            return  # it tells of the window before
        self._round.append(wait)
        if len(self._round) >= max(_SHORTEST_ROUND, min(self.size, _LONGEST_ROUND)):
            waits, self._round = sorted(self._round), []
            self.usual_wait = min(self.usual_wait, waits[len(waits) // 2])
            if waits[0] > longest_prompt_wait:
                self.shrink(sent_at, in_flight, now)

    def grow(self, in_flight: int) -> None:
        """A window that is mostly unused has not been shown to be safe, and stays as it is."""
        if 2 * in_flight >= self.size:
            self.size = min(LARGEST_SIZE, self.size + self._growth)

    def shrink(self, sent_at: float, in_flight: int, now: float) -> None:
        """Halves the window, once for all the requests that were in flight together."""
        if sent_at >= self._shrunk_at:
            self.size = max(1.0, min(self.size, max(in_flight, FIRST_SIZE)) / 2)
            self._growth, self._shrunk_at = _SLOW_GROWTH, now
            self._round.clear()

    def open(self) -> None:
        self.size = LARGEST_SIZE


class Ticket:
    """One request that was let go."""

    __slots__ = ("expected", "number", "sent_at", "tokens", "tokens_so_far", "went_alone")

    def __init__(self, number: int, sent_at: float, tokens: int, tokens_so_far: int, went_alone: bool) -> None:
        self.number, self.sent_at, self.went_alone = number, sent_at, went_alone
        self.tokens, self.tokens_so_far = tokens, tokens_so_far
        self.expected: dict[str, float] = {}  # by unit, what each allowance made of it


class Pacer:
    """Each `send` is followed by one `ended`, with what became of the request told in between."""

    def __init__(self) -> None:
        self.in_flight = 0
        self.paused_until = -math.inf
        self.allowances: dict[str, Allowance] = {}  # by unit
        self._window = Window()
        self._refusal_rate = RefusalRate()
        self._sent = self._tokens_sent = 0
        self._next_send = -math.inf
        self._latest_told = 0  # the number of the newest request whose response told limits
        self._sent_before_pause = 0
        self._latest_refused: deque[int] = deque(maxlen=_THICK_REFUSALS)
        self._has_answered = False

    def wait(self, tokens: int, now: float, at_once: int = 0) -> float:
        """The seconds until a request may go: 0 for now, and infinity for when another has begun or ended.

        `at_once` is a width that the user chose, which needs no finding out.
        """
        if self.in_flight >= max(self._window.size, at_once):
            return math.inf
        wait = max(self.paused_until, self._next_send) - now
        for unit, allowance in self.allowances.items():
            wait = max(wait, allowance.wait_for(_amount(unit, 1, tokens), now))
        return wait if wait >= _SHORTEST_SLEEP else 0.0

    def send(self, tokens: int, now: float, at_once: int = 0) -> Ticket:
        self._sent += 1
        self._tokens_sent += tokens
        ticket = Ticket(self._sent, now, tokens, self._tokens_sent, went_alone=not self.in_flight)
        self.in_flight += 1
        for unit, allowance in self.allowances.items():
            ticket.expected[unit] = allowance.take(_amount(unit, 1, tokens), now)
        self._refusal_rate.sent(now, idle_seconds=now - max(self._next_send, self.paused_until))
        self._next_send = max(self._next_send, now - _CATCH_UP_SECONDS) + self._spacing(now, at_once)
        return ticket

    def told(self, ticket: Ticket, limits: Mapping[str, Told], now: float) -> None:
        """Takes the limits in a response's headers, unless a later request's are known."""
        if ticket.number < self._latest_told:
            return
        self._latest_told = ticket.number
        for unit, told in limits.items():
            if unit in ticket.expected:
                self.allowances[unit].correct(told, ticket.expected[unit], now)
            elif unit not in self.allowances:
                since = _amount(unit, self._sent - ticket.number, self._tokens_sent - ticket.tokens_so_far)
                self.allowances[unit] = Allowance(told, since, now)

    def reply_began(self, ticket: Ticket, now: float) -> None:
        if not self.allowances:
            self._window.reply_began(ticket.sent_at, ticket.went_alone, self.in_flight, now)
        elif self._has_answered:
            self._window.grow(self.in_flight)
        else:
            self._window.open()
        self._has_answered = True

    def refused(self, ticket: Ticket, asked_wait: float | None, usual_wait: float, now: float) -> None:
        """Takes a 429. One that names no wait may be bad luck, so only several close together stop everyone."""
        self._latest_refused.append(ticket.number)
        latest = self._latest_refused
        are_thick = len(latest) == _THICK_REFUSALS and max(latest) - min(latest) < _AMONG_REQUESTS
        if asked_wait is not None or are_thick:
            self.paused_until = max(self.paused_until, now + (usual_wait if asked_wait is None else asked_wait))
            if ticket.number > self._sent_before_pause:
                self._sent_before_pause = self._sent
                self._slow_down(ticket, now)
        self._refusal_rate.count_refusal()

    def overwhelmed(self, ticket: Ticket, now: float) -> None:
        """Takes a timeout, or the server's word that it is overloaded."""
        self._window.shrink(ticket.sent_at, self.in_flight, now)

    def failed(self, now: float) -> None:
        """Takes any other failure. If nothing has worked yet, the run gets a moment to stop before more is sent."""
        if not self._has_answered:
            self._next_send = max(self._next_send, now + _FALSE_START_SECONDS)

    def ended(self) -> None:
        self.in_flight -= 1

    def _slow_down(self, ticket: Ticket, now: float) -> None:
        if any(limit.wait_for(_amount(unit, 1, ticket.tokens), now) for unit, limit in self.allowances.items()):
            return  # the headers explain the refusal, and the allowance has been corrected
        self._refusal_rate.limit_reached(ticket.number, ticket.sent_at, now)
        if self._refusal_rate.per_second(now) is None:
            self._window.shrink(ticket.sent_at, self.in_flight, now)

    def _spacing(self, now: float, at_once: int) -> float:
        """The seconds between requests. Spread out, only a few are on their way when an unknown limit is met."""
        if rate := self._refusal_rate.per_second(now):
            return 1 / rate
        if self.allowances:
            return _BURST_SPACING
        usual_wait = self._window.usual_wait or 0.0
        if usual_wait < _QUICK_SERVER_SECONDS or self.in_flight <= max(FIRST_SIZE, at_once):
            return 0.0
        return usual_wait / min(self._window.size, _MOST_UNHEARD)


def _amount(unit: str, requests: int, tokens: int) -> int:
    """What requests take from a limit. Their output is not known yet, so that limit only has to have some left."""
    if unit == "requests":
        return requests
    return 0 if unit == "output-tokens" else tokens
