"""Continuous batching: at every step, calls that have arrived join the batch and those that have ended leave it."""

import threading
from collections import OrderedDict, deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import torch

from ise_dspy.errors import IseError
from ise_dspy.models.embedded.network import CHUNK_TOKENS, Feed, Network, pool
from ise_dspy.models.embedded.prompts import Prompt
from ise_dspy.models.embedded.replies import FreeReply
from ise_dspy.models.forks import renew_in_every_process

PREFIX_SHARE = 0.75  # The memory for prefixes, as a share of that for the batch.
MAX_PREFIXES = 16
EXPECTED_REPLY_TOKENS = 256


@dataclass(eq=False)
class Call:
    """One call on its way through the network: what it has yet to feed, and what it has gathered."""

    prompt: Prompt
    reply: FreeReply
    wants_features: bool
    done: Future[None] = field(default_factory=Future)
    abandoned: bool = False
    sequence: Any = None
    fed: int = 0
    hidden: list[float] = field(default_factory=list)
    _states: list[torch.Tensor] = field(default_factory=list)

    @property
    def unfed(self) -> list[int]:
        """Tokens that the grammar forced go in with the one before them, at no extra step."""
        return [*self.prompt.rest[self.fed :], *self.reply.tokens[max(self.fed - len(self.prompt.rest), 0) :]]

    @property
    def expected_tokens(self) -> int:
        """How many tokens of its own it is likely to keep in memory."""
        return len(self.prompt.rest) + max(min(self.reply.max_tokens, EXPECTED_REPLY_TOKENS), len(self.reply.tokens))

    def record(self, states: torch.Tensor) -> None:
        """Note that some tokens were fed, and pool the last message's states as soon as they are all there."""
        missing = self.prompt.message_length - self.fed
        self.fed += len(states)
        if self.wants_features and missing > 0:
            self._states.append(states[:missing])
            if len(states) >= missing:
                self.hidden = pool(torch.cat(self._states))
                self._states.clear()


class Scheduler:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._max_prefix_tokens = PREFIX_SHARE * network.max_tokens
        # Only the worker touches these.
        self._running: list[Call] = []
        self._prefixes: OrderedDict[tuple[int, ...], Any] = OrderedDict()
        renew_in_every_process(self)

    def renew(self) -> None:
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="embedded-model")
        self._lock = threading.Lock()
        self._waiting: deque[Call] = deque()
        self._stepping = False
        for call in self._running:  # Their callers are threads of the parent.
            call.abandoned = True

    def run(self, call: Call) -> None:
        """Return once the call's reply is whole, or raise its error."""
        try:
            with self._lock:
                self._waiting.append(call)
                if not self._stepping:
                    self._schedule()
            call.done.result()
        finally:
            call.abandoned = True  # After Ctrl-C, the worker drops it.

    def _schedule(self) -> None:
        """Each step is a task of its own. Python refuses new tasks when it exits, so it never waits for a reply."""
        self._stepping = bool(self._waiting or self._running)
        try:
            if self._stepping:
                self._worker.submit(self._step)
        except RuntimeError:
            for call in (*self._waiting, *self._running):
                call.done.set_exception(IseError("The embedded model stopped, because Python is exiting."))
            self._waiting.clear()
            self._running.clear()
            self._stepping = False

    @torch.inference_mode()
    def _step(self) -> None:
        try:
            for call in [call for call in self._running if call.abandoned]:
                self._finish(call)
            self._admit()
            if batch := self._plan():
                self._advance(batch)
        except Exception as error:  # No call is to blame, and none may be left waiting.
            for call in list(self._running):
                self._finish(call, error)
        finally:
            with self._lock:
                self._schedule()

    def _admit(self) -> None:
        """First come, first served, while there is room. A new prefix takes a while, so a step reads one at most."""
        while self._waiting and self._has_room(self._waiting[0]):
            call = self._waiting.popleft()
            if call.abandoned:
                continue
            self._running.append(call)
            tokens = call.prompt.prefix
            is_new = tokens not in self._prefixes
            try:
                if is_new:
                    self._forget_prefixes(room=len(tokens))
                    self._prefixes[tokens] = self._network.read_prefix(tokens)
                self._prefixes.move_to_end(tokens)
                call.sequence = self._network.open(self._prefixes[tokens])
            except Exception as error:
                self._finish(call, error)
            if is_new:
                return

    def _has_room(self, call: Call) -> bool:
        """A call that is too large for the memory limits still runs, alone."""
        calls = [*self._running, call]
        return not self._running or (
            len(calls) <= self._network.max_calls
            and sum(each.expected_tokens for each in calls) <= self._network.max_tokens
            and sum(map(len, {each.prompt.prefix for each in calls})) <= self._max_prefix_tokens
        )

    def _forget_prefixes(self, room: int) -> None:
        in_use = {call.prompt.prefix for call in self._running}
        for tokens in [tokens for tokens in self._prefixes if tokens not in in_use]:
            if len(self._prefixes) >= MAX_PREFIXES or sum(map(len, self._prefixes)) + room > self._max_prefix_tokens:
                del self._prefixes[tokens]

    def _plan(self) -> list[tuple[Call, Feed]]:
        """Every reply under way moves on, and prompts fill what is left of the step, oldest first."""
        by_prefix: dict[tuple[int, ...], list[tuple[Call, Feed]]] = {}
        room = CHUNK_TOKENS
        for call in self._running:
            if tokens := call.unfed[:room]:
                room -= len(tokens)
                by_prefix.setdefault(call.prompt.prefix, []).append((call, Feed(call.sequence, tokens)))
        # Short feeds that are neighbours read their prefix together.
        return [pair for pairs in by_prefix.values() for pair in sorted(pairs, key=lambda pair: len(pair[1].tokens))]

    def _advance(self, batch: list[tuple[Call, Feed]]) -> None:
        calls, feeds = zip(*batch, strict=True)
        try:
            rows, states = self._network.forward(feeds)
        except Exception as error:
            if len(batch) == 1:
                self._finish(calls[0], error)
                return
            for pair in batch:  # Alone, only the call that is to blame fails.
                self._advance([pair])
            return
        for call, its_states in zip(calls, states, strict=True):
            call.record(its_states)
        ready = {index: call for index, call in enumerate(calls) if not call.unfed}
        logits = self._network.logits(rows[list(ready)], [call.reply.allowed for call in ready.values()])
        for call, its_logits in zip(ready.values(), logits, strict=True):
            try:
                if not call.reply.finish_reason:  # A grammar can force a whole reply.
                    call.reply.choose(its_logits)
            except Exception as error:
                self._finish(call, error)
            else:
                if call.reply.finish_reason:
                    self._finish(call)

    def _finish(self, call: Call, error: Exception | None = None) -> None:
        self._running.remove(call)
        if error:
            call.done.set_exception(error)
        else:
            call.done.set_result(None)
        if call.sequence is not None:
            self._network.close(call.sequence)
