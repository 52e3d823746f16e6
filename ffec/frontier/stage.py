"""Replays the gate over every request that a conversation has made, oldest first.

Each verdict reads only its own past request, so a longer conversation reaches it again.
"""

from dataclasses import dataclass, field

from ffec.changes import Change
from ffec.conversation import Conversation
from ffec.frontier.batches import Batches
from ffec.frontier.gate import Decision, Verdict, decide
from ffec.frontier.ledger import Ledger
from ffec.frontier.positions import frontier
from ffec.frontier.scores import Scores
from ffec.policy import Policy
from ffec.tariffs import Tariff


@dataclass(slots=True)
class Frozen:
    verdict: Verdict
    """For the current request."""
    applied: int = 0
    """The frontier behind which messages are compressed."""
    applied_before: int = 0
    """The same in the request before."""
    forfeited: int = 0
    """Cached tokens that the current request gives up."""
    late_messages: int = 0
    changes: list[Change] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    notes: list[tuple[int, str]] = field(default_factory=list)


def replay(
    conversation: Conversation,
    tokens: list[int],
    policy: Policy,
    tariff: Tariff,
    cached: bool,
    scores: Scores,
    scope: bytes,
) -> Frozen:
    batches = Batches(conversation, policy, scores, scope)
    ledger = Ledger(conversation, tokens, tariff)
    frozen = Frozen(Verdict.IDLE, notes=batches.notes)
    pending: list[Change] = []
    removed: list[int] = []
    total = reached = 0
    for turn, length in enumerate(conversation.requests(), 1):
        frozen.verdict, frozen.applied_before, frozen.forfeited = Verdict.IDLE, frozen.applied, 0
        target = frontier(length, policy.frontier)
        for index in range(reached, target):
            changes = batches.changes(index)
            pending += changes
            removed.append(sum(change.removed for change in changes))
            total += removed[-1]
            frozen.late_messages += scores.late
        if scores.late:
            frozen.verdict = Verdict.LATE
        elif target > reached:
            first_edit = pending[0].message if pending else length
            forfeited = ledger.forfeited(first_edit, length)
            if cached:
                forfeited = max(forfeited, ledger.falls_out(length, total))
            decision = decide(turn, target, total, forfeited, policy, tariff)
            frozen.decisions.append(decision)
            frozen.verdict = decision.verdict
            if decision.verdict is not Verdict.HOLD:
                ledger.apply(removed, first_edit)
                frozen.changes += pending
                frozen.applied, frozen.forfeited = target, decision.forfeited
                pending, removed, total = [], [], 0
        reached = target
        if cached:
            ledger.sent(length)
    return frozen
