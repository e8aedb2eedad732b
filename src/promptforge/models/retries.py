"""Whether and when a failed round is tried again.

A failure either uses one of the round's attempts, or is a wait, which uses none. It is a wait if it says nothing about
the round: a rate limit, a gateway that is full, or an outage of an endpoint that has answered. Waiting ends when the
endpoint has answered nobody for ten minutes.
"""

import random
from collections.abc import Sequence

from promptforge.models.failures import LONGEST_WAIT, THROTTLED, TIMEOUT, RoundError, Unreachable
from promptforge.models.nodes import Node
from promptforge.models.pacing import pacer
from promptforge.models.pacing.gate import NOTICE_SECONDS, now
from promptforge.models.pacing.pacer import Ticket


class Retries:
    """The history of one round."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.is_waiting = False  # whether the latest failure used no attempt
        self._nodes = nodes
        self._began_at = self._failed_at = now()
        self._attempts = self._failures = 0
        self._tried: dict[Node, list[Ticket]] = {}

    def wait_after(self, node: Node, ticket: Ticket | None, error: RoundError) -> float | None:
        """The seconds to wait before the next attempt, or None to give up. `ticket` is None if nothing was sent."""
        self.is_waiting = False
        if not (error.transient or error.blames_the_node):
            return None
        if not self._tried:
            self._failed_at = now()
        tickets = self._tried.setdefault(node, [])
        can_pass = error.transient and (error.wait or 0) <= LONGEST_WAIT
        if error.phrase != THROTTLED or not can_pass:  # a throttle is for the pacer to deal with
            node.server.rest()
        if ticket and can_pass:
            ticket.has_failed = True
            tickets.append(ticket)
            self.is_waiting = self._is_told_to_wait(node, tickets, error)
            if self.is_waiting and now() - max(self._began_at, node.endpoint.health.answered_at or 0) > LONGEST_WAIT:
                node.endpoint.health.is_given_up, self.is_waiting = True, False
            self._tell_pacer(node, ticket, error)
        if self.untried():
            return 0
        self._failures += 1
        self._attempts += not self.is_waiting
        has_waited_in_vain = node.endpoint.health.is_given_up and now() - self._began_at > LONGEST_WAIT
        if not can_pass or has_waited_in_vain or self._attempts >= (node.spec.attempts or node.spec.usual_attempts):
            return None
        backoff = min(pacer.LONGEST_BACKOFF, pacer.FIRST_WAIT * 2.0 ** min(self._failures - 1, 20))
        return max(backoff * random.uniform(0.5, 1), error.wait or 0)

    def is_long(self, wait: float) -> bool:
        """Whether the user should be told of the wait that `wait_after` gave."""
        return wait >= NOTICE_SECONDS or (self.is_waiting and now() + wait - self._failed_at >= NOTICE_SECONDS)

    def untried(self) -> list[Node]:
        """The nodes to go to at once. Moving to one is no attempt: a dead replica must not use them up."""
        if not self._tried:
            return []
        return [node for node in self._nodes if node not in self._tried and node.is_ready()]

    def _is_told_to_wait(self, node: Node, tickets: list[Ticket], error: RoundError) -> bool:
        health = node.endpoint.health
        if node.spec.attempts or health.is_given_up:
            return False
        if error.phrase == THROTTLED:
            return True
        held = [other for other in node.endpoint.gate.pacer.in_flight if other is not tickets[-1]]
        if len(tickets) > 1 and held and held[-1].number < tickets[-2].number:
            return True  # it holds earlier requests and has taken no other, as a full gateway does
        has_crashed = node.spec.provider == "local" and isinstance(error, Unreachable)
        if health.answered_at is None or node.spec.fallback or has_crashed:
            return False
        others_got_through = health.answered_at > tickets[0].sent_at
        return health.fails_everyone or not others_got_through or isinstance(error, Unreachable)

    def _tell_pacer(self, node: Node, ticket: Ticket, error: RoundError) -> None:
        gate = node.endpoint.gate
        paused_until = gate.pacer.paused_until
        gate.pacer.ended(ticket)
        if error.phrase == TIMEOUT:
            gate.pacer.timed_out()
        if error.phrase == THROTTLED and not node.endpoint.health.is_given_up:
            gate.pacer.throttled(ticket, error.wait, now())
        else:
            gate.pacer.failed(ticket, error.wait, now(), self.is_waiting)
        if gate.pacer.paused_until > paused_until:
            gate.cause_of_pause = error.phrase
