"""When one endpoint may be sent its next request. It does no I/O, and is told the time.

Requests go ever faster until the endpoint objects, and each kind of objection sets one bound:

    its headers state a limit       an `Allowance`, which is only a hint
    429s                            a `Rate`, which is what it was seen to take
    other failures                  a cap on the requests in flight, which is how many it was holding
    replies that begin late         a cap on the requests whose replies have not begun

A lone failure may be bad luck, and sets nothing. Several close together begin a pause, after which one request goes
alone. If that fails too, the pause doubles. No bound is cut by a factor, so none can be worn down by chance, and each
creeps up in case the endpoint's has. `bench/simulation.py` tries all this on providers drawn at random.
"""

import math
from collections import deque
from collections.abc import Mapping
from itertools import takewhile

from promptforge.models.pacing.allowance import Allowance, Stated

FIRST_WIDTH = 8  # requests at once, until a reply begins
FIRST_WAIT, LONGEST_BACKOFF = 0.5, 12.0

_MINUTE = 60.0  # the longest time over which a rate is taken to be counted
_SHORTEST_SLEEP = 0.001
_CATCH_UP_SECONDS = 0.02  # timers fire late, and that must not lower the rate
_TRIP_SECONDS = 0.1  # to the server and back
_QUICK_RATE = 4  # requests a second
_FALSE_START_SECONDS = 0.05
_CLOSE_TOGETHER = {"throttle": 12, "fault": 4}  # three failures among this many requests are no bad luck
_REPLIES_TO_RAISE_CAP = 60  # by one, and ever faster from then on

_FEWEST_MEASURED, _SLOW_MEASURE_SECONDS = 8, 3.0  # a measure of the rate takes that many requests, or that long
_MEASURES_KEPT, _REFUSALS_KEPT = 4, 1024
_IDLE_SECONDS, _LONG_WAIT_SECONDS = 5.0, 4.0
_DOUBLING_REQUESTS, _DOUBLING_SECONDS = 300, 60  # with no refusal, and ever faster from then on
_MOST_DOUBLINGS = 10
_SHARE_OF_STATED = 0.97


class Ticket:
    """One request that was let go."""

    __slots__ = ("begun_before", "expected", "has_failed", "number", "sent_at", "tokens")

    def __init__(self, number: int, sent_at: float, tokens: int, begun_before: int) -> None:
        self.number, self.sent_at, self.tokens = number, sent_at, tokens
        self.begun_before = begun_before  # the count of all replies that had begun
        self.expected: dict[str, float] = {}  # what each allowance made of it
        self.has_failed = False


class Rate:
    """The requests a second that an endpoint takes, found from its 429s.

    A refusal means that nothing was left. So what it took between two refusals is at most its rate, and is exactly that
    if we kept it busy. And what it took in the minute before a refusal, it will take again as that grows a minute old.
    """

    def __init__(self) -> None:
        self.taken_since = 0  # the latest pause
        self._refused_at = -math.inf
        self._measures: deque[float] = deque(maxlen=_MEASURES_KEPT)
        self._start: Ticket | None = None  # the refused request at which a measure starts
        self._refused: deque[int] = deque(maxlen=_REFUSALS_KEPT)  # numbers of requests
        self._last_minute: deque[float] = deque()
        self._in_a_minute = 0

    def per_second(self, now: float, stated: float) -> float:
        doublings = (self.taken_since / _DOUBLING_REQUESTS) ** 2 + ((now - self._refused_at) / _DOUBLING_SECONDS) ** 2
        is_renewed = self._taken_in_last_minute(now) < self._in_a_minute
        if is_renewed or doublings > _MOST_DOUBLINGS:
            return math.inf
        measured = max(self._measures) * 2.0**doublings if self._measures else math.inf
        return min(measured, _SHARE_OF_STATED * stated)

    def sent(self, now: float) -> None:
        self.taken_since += 1
        self._last_minute.append(now)
        self._taken_in_last_minute(now)

    def interrupt_measure(self) -> None:
        """The endpoint has not been kept busy."""
        self._start = None

    def not_taken(self, ticket: Ticket) -> None:
        self._refused.append(ticket.number)
        if self._last_minute:
            self._last_minute.pop()
        self._in_a_minute = min(self._in_a_minute, len(self._last_minute))

    def limit_reached(self, ticket: Ticket, now: float, is_new: bool, is_long: bool) -> None:
        """`is_new` unless nothing was taken since the last time. `is_long` if the wait points to a long window."""
        if self._start is None:
            self._start = ticket
            self._measures.clear()
        # By the order of sending, since many that were on their way at the first refusal are refused after it.
        between = range(self._start.number + 1, ticket.number)
        taken = len(between) - sum(number in between for number in self._refused)
        seconds = ticket.sent_at - self._start.sent_at
        if is_new and seconds > 0 and taken >= (1 if seconds > _SLOW_MEASURE_SECONDS else _FEWEST_MEASURED):
            self._measures.append(taken / seconds)
            self._start = ticket
        if is_long:
            self._in_a_minute = self._taken_in_last_minute(now)
        self._refused_at, self.taken_since = now, 0

    def _taken_in_last_minute(self, now: float) -> int:
        while self._last_minute and self._last_minute[0] < now - _MINUTE:
            self._last_minute.popleft()
        return len(self._last_minute)


class Pacer:
    """Each `send` is followed by one `ended`, with what became of the request told in between."""

    def __init__(self) -> None:
        self.in_flight: dict[Ticket, None] = {}  # the oldest first
        self.paused_until = -math.inf
        self.allowances: dict[str, Allowance] = {}
        self._rate = Rate()
        self._sent = self._latest_stated = 0  # numbers of requests
        self._next_send = -math.inf
        self._not_begun: dict[Ticket, None] = {}  # of those in flight
        self._most_not_begun: float = FIRST_WIDTH
        self._quickest = math.inf  # of the times until a reply began, since a request last went alone
        self._begun = self._begun_at_cap = 0
        self._cap = math.inf
        self._held = 0  # in flight, at the latest failure that was not of a probe
        self._latest_failed: dict[str, deque[int]] = {kind: deque(maxlen=3) for kind in _CLOSE_TOGETHER}
        self._paused_for = ""
        self._probe = 0  # the number of the first request after the latest pause
        self._backoff = self._probe_seconds = 0.0

    @property
    def is_full(self) -> bool:
        """Whether as many requests are in flight as the endpoint was seen to hold."""
        return len(self.in_flight) + 1 > self._cap + ((self._begun - self._begun_at_cap) / _REPLIES_TO_RAISE_CAP) ** 4

    def wait(self, tokens: int, now: float, at_once: int = 0) -> float:
        """The seconds until a request may go: 0 for now, and infinity for when another has begun or ended.

        `at_once` is a width that the user chose, which needs no finding out.
        """
        if self.is_full or (len(self._not_begun) + 1 > self._most_not_begun and len(self.in_flight) >= at_once):
            return math.inf
        wait = max(self.paused_until, self._next_send) - now
        for allowance in self.allowances.values():
            # Headers can be wrong, and only a response corrects them, so they hold nothing up for over a minute.
            wait = max(wait, min(allowance.wait_for(tokens, now), self._next_send + _MINUTE - now))
        return wait if wait >= _SHORTEST_SLEEP else 0.0

    def send(self, tokens: int, now: float, at_once: int = 0) -> Ticket:
        self._sent += 1
        ticket = Ticket(self._sent, now, tokens, self._begun)
        self.in_flight[ticket] = self._not_begun[ticket] = None
        for name, allowance in self.allowances.items():
            ticket.expected[name] = allowance.take(tokens, now)
        self._rate.sent(now)
        if now - max(self._next_send, self.paused_until) > _IDLE_SECONDS:
            self._rate.interrupt_measure()
        self._next_send = max(self._next_send, now - _CATCH_UP_SECONDS) + self._spacing(now, at_once)
        if ticket.number == self._probe:
            self._next_send = max(self._next_send, now + self._probe_seconds)
        return ticket

    def stated(self, ticket: Ticket, limits: Mapping[str, Stated], now: float) -> None:
        """Takes the limits in a response's headers, unless a later request's are known."""
        if ticket.number < self._latest_stated:
            return
        self._latest_stated = ticket.number
        for name, stated in limits.items():
            if name in ticket.expected:
                self.allowances[name].correct(stated, ticket.expected[name], now)
            else:
                allowance = self.allowances[name] = Allowance(stated, now)
                for later in self.in_flight:
                    if later.number > ticket.number:
                        later.expected[name] = allowance.take(later.tokens, now)

    def reply_began(self, ticket: Ticket, now: float, queue_seconds: float) -> None:
        """A server that states its limits refuses what is too much. Any other may queue it in silence.

        It has just shown how fast it works off a queue. And it is working on every request that this one overtook.
        `queue_seconds` is for how long a request may be left in that queue. If the server has only become slower,
        the cap falls until a request goes alone, and that one shows it.
        """
        del self._not_begun[ticket]
        wait = max(now - ticket.sent_at, _SHORTEST_SLEEP)
        is_alone = self._begun == ticket.begun_before  # so it stood behind no other
        self._quickest = wait if is_alone else min(self._quickest, wait)
        self._begun += 1
        if self.allowances:
            self._most_not_begun = math.inf
            return
        bearable = max(queue_seconds, 3 * self._quickest)
        overtaken = takewhile(lambda other: other.sent_at < ticket.sent_at - _TRIP_SECONDS, self._not_begun)
        shown = max((self._begun - ticket.begun_before) / wait * bearable, 3 * len(list(overtaken)))
        self._most_not_begun = max(FIRST_WIDTH if is_alone else 1, shown, 0.9 * self._most_not_begun)

    def throttled(self, ticket: Ticket, asked_wait: float | None, now: float) -> None:
        """Takes a 429, once its request has ended."""
        self._rate.not_taken(ticket)
        # At a quick and steady pace, jitter alone brings some refusals, and their wait is rounded up to a second.
        is_quick = _QUICK_RATE < self._pace(now) < math.inf
        is_for_all = (asked_wait or 0) > (1 if is_quick else 0)
        if not (self._is_no_accident(ticket, "throttle") or is_for_all):
            return
        if ticket.number >= self._probe:
            is_long = (asked_wait or self._backoff) >= _LONG_WAIT_SECONDS
            self._rate.limit_reached(ticket, now, is_new=ticket.number > self._probe, is_long=is_long)
        self._pause(ticket, "throttle", asked_wait, now)

    def failed(self, ticket: Ticket, asked_wait: float | None, now: float, is_waited_out: bool) -> None:
        """Takes any other failure, once its request has ended. Calls that have few attempts must not queue for them."""
        if self._quickest == math.inf:  # nothing has worked yet, so the run gets a moment to stop before more is sent
            self._next_send = max(self._next_send, now + _FALSE_START_SECONDS)
        if not self._is_no_accident(ticket, "fault"):
            return
        is_down = len(self.in_flight) <= self._held / 2  # so the number in flight is not the cause
        self._cap, self._begun_at_cap = math.inf if is_down else len(self.in_flight), self._begun
        self._rate.interrupt_measure()
        if is_waited_out:
            self._pause(ticket, "fault", asked_wait, now)

    def timed_out(self) -> None:
        """It may have been lost in a queue that we made too long."""
        self._most_not_begun = FIRST_WIDTH

    def ended(self, ticket: Ticket) -> None:
        self.in_flight.pop(ticket, None)
        self._not_begun.pop(ticket, None)

    def _is_no_accident(self, ticket: Ticket, kind: str) -> bool:
        """Notes a failure."""
        if ticket.number != self._probe:
            self._held = len(self.in_flight)
        latest = self._latest_failed[kind]
        latest.append(ticket.number)
        are_close = len(latest) == latest.maxlen and max(latest) - min(latest) < _CLOSE_TOGETHER[kind]
        return are_close or (ticket.number <= self._probe and kind == self._paused_for)

    def _pause(self, ticket: Ticket, kind: str, asked_wait: float | None, now: float) -> None:
        """Requests that were on their way together are one failure."""
        if ticket.number >= self._probe:
            self._backoff = min(LONGEST_BACKOFF, 2 * self._backoff) if ticket.number == self._probe else FIRST_WAIT
            self._probe, self._rate.taken_since = self._sent + 1, 0
            self._probe_seconds = min(1.0, 2 * (now - ticket.sent_at) + _CATCH_UP_SECONDS)
        self.paused_until, self._paused_for = max(self.paused_until, now + (asked_wait or self._backoff)), kind

    def _pace(self, now: float) -> float:
        """In requests a second, which is infinite until there has been a 429."""
        limits = (allowance.stated for allowance in self.allowances.values())
        rates = (limit.per_second for limit in limits if limit.unit == "requests" and limit.seconds <= _MINUTE)
        return self._rate.per_second(now, stated=min(rates, default=math.inf))

    def _spacing(self, now: float, at_once: int) -> float:
        """The seconds between requests. Spread out, only a few are on their way when an unknown limit is met."""
        spacing = 1 / self._pace(now)
        if len(self.in_flight) <= max(FIRST_WIDTH, at_once) and not self._probe:
            return spacing
        ramp = min(self._quickest, _TRIP_SECONDS) / (FIRST_WIDTH + self._rate.taken_since / FIRST_WIDTH)
        return max(spacing, ramp)
