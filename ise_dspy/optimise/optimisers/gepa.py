"""GEPA: a teacher reads mistakes, with feedback in words, and rewrites the instructions."""

import dspy
from dspy.teleprompt.gepa import InstructionProposer
from pydantic import Field

from ise_dspy.optimise.optimisers.base import Count, Optimiser, Size, Work
from ise_dspy.optimise.search import Proposal, Search

GUIDANCE = (
    "State general rules that would have led to the right decisions, and keep the rules that already work. "
    "Do not quote the examples, and do not describe the format of the reply. Keep to the instruction's language."
)


class Gepa(Optimiser):
    """Every stage is rewritten at once, from the rows nearest the threshold, so a few rounds go a long way.

    With no `validation_rows`, candidates are judged on the rows that they learn from. A parent's replies are then all in
    the cache, and a child pays for a minibatch, and for the rest only if it wins there. Selection guards against
    overfitting.
    """

    efforts = {
        "medium": {"max_metric_calls": 800, "training_rows": 80, "validation_rows": 60, "finalists": 3},
        "heavy": {"max_metric_calls": 2400, "training_rows": 160, "validation_rows": 120, "finalists": 4},
    }

    max_metric_calls: int = Field(200, ge=1)
    reflection_minibatch_size: int = Field(16, ge=1, le=100)
    max_instruction_characters: int = Field(4000, ge=100)
    training_rows: int = Field(32, ge=2)
    validation_rows: int = Field(0, ge=0)
    finalists: int = Field(2, ge=1, le=100)

    def propose(self, search: Search) -> Proposal:
        learning, judging = search.divide(3 * self.training_rows, self.validation_rows)
        hard = search.hardest(learning, self.training_rows)
        longest = max(len(stage.signature.instructions) for stage in search.state.stages.values())
        proposer = InstructionProposer(
            additional_instructions=GUIDANCE, max_chars=max(self.max_instruction_characters, 2 * longest)
        )
        rounds = _Rounds()
        results = (
            dspy.GEPA(
                metric=search.metric_in_words,
                max_metric_calls=self.max_metric_calls,
                reflection_minibatch_size=min(self.reflection_minibatch_size, len(hard)),
                reflection_lm=search.models.teacher,
                instruction_proposer=proposer,
                component_selector="all",
                candidate_selection_strategy="current_best",
                use_merge=False,
                num_threads=search.models.threads,
                track_stats=True,
                seed=search.seed,
                gepa_kwargs={"callbacks": [rounds]},
            )
            .compile(search.student(), trainset=search.examples(hard), valset=search.examples(judging or hard))
            .detailed_results
        )
        # On a tie the later one goes first: it has also passed more minibatches.
        order = sorted(range(len(results.candidates)), key=lambda index: (-results.val_aggregate_scores[index], -index))
        finalists = search.best_of((results.candidates[index] for index in order), self.finalists)
        return Proposal(finalists, rounds.proposed, f"its budget of {self.max_metric_calls:,} judged rows was spent")

    def work(self, size: Size) -> Work:
        learning, judging = size.divide(3 * self.training_rows, self.validation_rows)
        hard = min(self.training_rows, learning)
        batch, fresh, judging = min(self.reflection_minibatch_size, hard), 0.75 if judging else 0.5, judging or hard
        # The budget is checked between rounds. A round that fails early costs one batch, and a whole one far more.
        most_rounds, rounds = self.max_metric_calls / batch + 1, self.max_metric_calls / (2 * batch + judging / 2)
        return Work(
            runs=Count(fresh * self.max_metric_calls, self.max_metric_calls + 2 * batch + 2 * judging),
            proposals=Count(rounds * size.stages, 4 * most_rounds * size.stages),
            finalists=Count(0.75 * self.finalists, self.finalists),
        )


class _Rounds:
    """A GEPA callback. Its own results leave out the candidates that it rejected."""

    proposed = 0

    def on_proposal_end(self, event: object) -> None:
        self.proposed += 1
