"""The program that came in, and the one that is to go out, each fitted to the development rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.deliberation import label_of
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.errors import BadReplyError
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.fitting.bands import best_point
from ise_dspy.fitting.cascade import Fitted
from ise_dspy.fitting.table import Method
from ise_dspy.fitting.thresholds import Point
from ise_dspy.optimise.bench import Bench, Heard
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.result import Finalist
from ise_dspy.optimise.search import Proposal


@dataclass
class Contest:
    """`incoming` never has a screen, and `winner` has one if it was asked for. With no model there is neither."""

    job: Job
    bench: Bench
    incoming: Fitted | None = None
    winner: Fitted | None = None
    heard: Heard = field(default_factory=dict)
    tuned: State | None = None
    proposal: Proposal = field(default_factory=lambda: Proposal([], 0, "there was no model to search with"))
    finalists: list[Finalist] = field(default_factory=list)

    @property
    def state(self) -> State:
        return self.tuned or self.job.state

    def enter(self, heard: Heard) -> Fitted:
        """The incoming program, which is the winner until another beats it."""
        if not heard:
            raise BadReplyError("There is nothing to calibrate: no row is left beside the demos. Add rows.")
        self.heard, self.incoming = heard, self._fit(self.job.state, heard, set())
        self.winner = self._as_asked(self.incoming)
        return self.winner

    def challenge(self, state: State, rows: Sequence[Row]) -> None:
        """A finalist takes over, unless it misses the goal on these rows and the incoming program does not."""
        heard = {**self.bench.run(state, rows, "Running the winner"), **self.proposal.before_lesson}
        fitted = self._as_asked(self._fit(state, heard, self._seen()))
        # Of the other rows a screen would count only those that it settles, and so understate the calls.
        others = ~self.bench.marks({row.group for row in rows})
        fitted = replace(fitted, method=fitted.method.but(left_out=others | fitted.method.left_out))
        if self.winner and not self.job.options.require_demos and self._miss(fitted) > self._miss(self.winner):
            for place, finalist in enumerate(self.finalists):
                finalist.meets_goal &= not finalist.chosen
                finalist.chosen = place == 0
        else:
            self.tuned, self.winner = state, fitted

    def programs(self) -> dict[str, tuple[State, Cascade]]:
        return {
            name: (self.state if name == "compiled" else self.job.state, fitted.cascade)
            for name, fitted in self._fits().items()
        }

    def methods(self) -> dict[str, Method]:
        own = {"untuned": self.incoming.replies.at_their_word()} if self.incoming else {}
        return {"tfidf": self.bench.text.alone, **own, **{name: one.method for name, one in self._fits().items()}}

    def taught(self) -> list[str]:
        """With the last lesson's third, since its stand-in replies do not outlive this compile."""
        last = self.job.thirds[-1] if self.proposal.before_lesson else ()
        seen = self._seen() | {row.group for row in last} if self.tuned else ()
        return sorted({*self.job.taught, *(fingerprint(row.scenario) for row in self.bench.rows if row.group in seen)})

    def unseen(self, method: Method, point: Point) -> list[Outcome]:
        """Out-of-fold verdicts, weighted until each label is as common as it really is."""
        labels = method.judges(self.bench.labels, unseen=True)
        said = method.tally(labels, point.bands, point.threshold).said
        return [
            Outcome(replace(row, weight=float(weight)), label_of(acts))
            for row, weight, acts in zip(self.bench.rows, labels.weight, said, strict=True)
            if weight
        ]

    def _fits(self) -> dict[str, Fitted]:
        if not (self.incoming and self.winner):
            return {}
        return {"calibrated": self.incoming} | ({} if self.winner is self.incoming else {"compiled": self.winner})

    def _seen(self) -> set[str]:
        """Behind a screen a search draws only hard rows, so the training rows that it leaves are too easy to judge."""
        seen = self.proposal.seen
        return seen | {row.group for row in self.job.searchable} if seen and self.job.options.screen else seen

    def _fit(self, state: State, heard: Heard, seen: set[str]) -> Fitted:
        """An incoming program's prompts may have been tuned on these very rows."""
        earlier = set(self.job.taught)
        seen = seen | {row.group for row in self.bench.rows if earlier and fingerprint(row.scenario) in earlier}
        fitted = self.bench.fit(state, heard)
        return replace(fitted, method=fitted.method.but(searched=self.bench.marks(seen))) if seen else fitted

    def _as_asked(self, fitted: Fitted) -> Fitted:
        return self.bench.screened(fitted) if self.job.options.screen else fitted

    def _miss(self, fitted: Fitted) -> float:
        return best_point(self.bench.labels, fitted.method, self.job.options.goal, self.job.options.thrift).shortfall
