"""What a compile is likely to cost, and the most that it can, worked out without a call."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import dspy
from pydantic import BaseModel

from ise_dspy.deliberators.stages.prompt import system_message
from ise_dspy.deliberators.stages.schema import Schema, reply_schema
from ise_dspy.deliberators.stages.stage import Stage
from ise_dspy.deliberators.state import State
from ise_dspy.models.features import REPLY_TOKENS
from ise_dspy.models.meter import cost_of
from ise_dspy.models.model import Model
from ise_dspy.models.options import LimitOptions
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.optimisers.base import Count, Size
from ise_dspy.optimise.optimisers.table import optimiser_for
from ise_dspy.optimise.rows import rarer_count
from ise_dspy.optimise.teacher import MOST_BYTES
from ise_dspy.programs.program import Program, file_of, models_of

BYTES_PER_TOKEN = 4
TYPICAL_FILL = 0.25  # Of a text's limit.
REFUSALS = 12  # Requests that a model's server may turn down while we learn what it takes.
ROWS_IN_A_PROPOSAL = 12
PROPOSAL_TOKENS = 400
RECORD_TOKENS = 25  # What frames a row for the teacher.
SCREENED_SHARE = 0.7  # Of the rows, those that a finalist runs on behind a screen.
UNSEEN_CALL = dspy.Signature("scenario -> decision")  # For a module that makes its predictors as it runs.


class Estimate(BaseModel):
    """With an empty cache. The greatest figures allow a repair of every reply, but no retries after faults."""

    expected_calls: int = 0
    max_calls: int = 0
    expected_input_tokens: int = 0
    expected_output_tokens: int = 0
    max_input_tokens: int = 0
    max_output_tokens: int = 0
    expected_cost: float | None = 0.0
    max_cost: float | None = 0.0

    def __add__(self, other: Self) -> "Estimate":
        pairs = ((name, mine, getattr(other, name)) for name, mine in self)
        return Estimate(**{name: None if None in (mine, theirs) else mine + theirs for name, mine, theirs in pairs})

    def exceeds(self, limits: LimitOptions) -> bool:
        over_calls = limits.max_calls is not None and self.expected_calls > limits.max_calls
        return over_calls or (limits.max_cost is not None and (self.expected_cost or 0) > limits.max_cost)


@dataclass(frozen=True)
class _CallSize:
    """Tokens in a typical call's system message, inputs and reply, and in the longest inputs."""

    system: float
    inputs: float
    reply: float
    longest: float

    def prompt(self, demos: int, written: float = 0, most_written: float = 0) -> Count:
        """The tokens in a prompt with these demos, and with the tokens that a teacher has `written` into it."""
        return Count(
            self.system + written + self.inputs + demos * (self.inputs + self.reply),
            self.system + (2 * demos + 1) * self.longest + most_written,
        )


def estimate(job: Job, share: float = 1.0) -> Estimate:
    """`share` scales the data, to see what a `--limit` would do."""
    return sum(_parts(job, share) if job.roles else (), Estimate())


def estimate_decisions(program: Program, scenarios: Sequence[str]) -> Estimate:
    """For deciding each scenario once. Those that a screen settles cost nothing."""
    scenarios = [text for text in scenarios if program.module.screen(text).next]
    if not scenarios:
        return Estimate()
    state, roles, rows = file_of(program).deliberator, models_of(program).roles, len(scenarios)
    size, (fewest, most) = _call_size(state, scenarios), program.module.call_range()
    calls, prompt = Count(math.sqrt(fewest * most), most), size.prompt(_most_demos(state))
    parts = _decisions(roles["target"], roles.get("gate"), Count(rows, rows), calls, prompt, size.reply)
    return sum(parts, Estimate(max_calls=REFUSALS * sum(not model.embedded for model in roles.values())))


def estimate_stage(program: Program, stage: Stage, scenarios: Sequence[str], share: float) -> Estimate:
    """For asking a short question beside the program's own, about `share` of the scenarios and at most about all."""
    state = file_of(program).deliberator
    system = _tokens(system_message(stage.signature, state.policy, state.language))
    sizes, reply = [*map(_tokens, scenarios)], _characters(reply_schema(stage.signature)) / BYTES_PER_TOKEN
    prompt = Count(system + 2 * sum(sizes) / len(sizes), 2 * system + 6 * max(sizes))  # Others are shown beside it.
    return _requests(models_of(program).target, Count(share * len(sizes), 2 * len(sizes)), prompt, reply)


def search_calls(job: Job) -> int:
    """About how many replies, cached or not, the search will ask for."""
    work = job.optimiser.work(_size(job, 1.0))
    runs = work.runs.expected + work.teacher_runs.expected + work.skipped_rows
    return round(runs * _calls(job).expected + work.proposals.expected)


def over_cap(job: Job) -> str | None:
    """If the compile is likely to reach a cap, a message that says what would fit."""
    whole, options = estimate(job), job.options
    if not whole.exceeds(options):
        return None
    cost = f" and ${whole.expected_cost:.2f}" if options.max_cost is not None and whole.expected_cost else ""
    return (
        f"The estimate, about {whole.expected_calls:,} calls{cost} with an empty cache, exceeds the cap. "
        f"{next(_cheaper(job), 'No --limit or --effort would fit, so raise the cap')}."
    )


def _cheaper(job: Job) -> Iterator[str]:
    rows, options = len(job.data.development) + len(job.data.test), job.options
    light = options.model_copy(update={"effort": "light"})
    steps = {
        "--effort light " if options.effort != "light" else "": light,
        "--optimiser none ": options.without_search(),
    }
    for flags, cheaper in steps.items():
        smaller = replace(job, optimiser=optimiser_for(cheaper))
        limit = rows
        while limit >= 20:
            if not estimate(smaller, limit / rows).exceeds(options):
                yield f"{flags}{f'--limit {limit} ' if limit < rows else ''}would fit"
            limit = int(limit * 0.9)


def _parts(job: Job, share: float) -> Iterator[Estimate]:
    work, calls = job.optimiser.work(_size(job, share)), _calls(job)
    size = _call_size(job.state, [row.scenario for row in job.data.development + job.data.test])
    development, test = len(job.data.development) * share, len(job.data.test) * share
    target, skipped = job.roles["target"], 0 if job.reads_hidden_state else work.skipped_rows
    teacher = job.roles.get("teacher", target)
    demos, written = _most_demos(job.state), work.added_characters / BYTES_PER_TOKEN
    proposal = max(written, PROPOSAL_TOKENS)
    most_written = 4 * proposal if work.proposals.most else 0
    incoming, tuned = size.prompt(demos, 0, most_written), size.prompt(max(demos, work.demos), written, most_written)

    def decisions(model: Model, count: Count, prompt: Count) -> Iterator[Estimate]:
        return _decisions(model, job.roles.get("gate"), count, calls, prompt, size.reply)

    yield from decisions(target, Count(development + test - skipped, development + test), incoming)
    finalists = work.finalists
    confirming = Count(min(finalists.expected, 1) * test * 0.7, min(finalists.most, 1) * test)
    raced = finalists.expected * (SCREENED_SHARE if job.options.screen else 1)
    yield from decisions(target, Count(raced * development, finalists.most * development), tuned)
    yield from decisions(target, confirming, tuned)
    yield from decisions(target, work.runs, tuned)
    yield from decisions(teacher, work.teacher_runs, incoming)
    examples, page = ROWS_IN_A_PROPOSAL * (size.inputs + size.reply), MOST_BYTES / BYTES_PER_TOKEN
    read = Count(
        size.system + examples + min(work.rows_read.expected * (size.inputs + RECORD_TOKENS), page),
        4 * ROWS_IN_A_PROPOSAL * size.longest + min(work.rows_read.most * size.longest, 2 * page),
    )
    yield _requests(teacher, work.proposals, read, proposal)
    yield Estimate(max_calls=REFUSALS * sum(not model.embedded for model in job.roles.values()))


def _decisions(
    model: Model, gate: Model | None, count: Count, calls: Count, prompt: Count, reply: float
) -> Iterator[Estimate]:
    """`count` decisions that take `calls` each. A `gate` model takes the first, and any call may need a repair."""
    at_gate = gate is not None
    own = Count(count.expected * (calls.expected - at_gate), 2 * count.most * (calls.most - at_gate))
    yield _requests(model, own, prompt, reply)
    if gate is not None:
        yield _requests(gate, Count(count.expected, 2 * count.most), prompt, reply)


def _requests(model: Model, count: Count, prompt: Count, reply: float) -> Estimate:
    expected = round(count.expected * prompt.expected), round(count.expected * reply)
    most = math.ceil(count.most * prompt.most), math.ceil(count.most * (model.settings["max_tokens"] or REPLY_TOKENS))
    return Estimate(
        expected_calls=round(count.expected),
        max_calls=math.ceil(count.most),
        expected_input_tokens=expected[0],
        expected_output_tokens=expected[1],
        max_input_tokens=most[0],
        max_output_tokens=most[1],
        expected_cost=cost_of(model.price, *expected) if count.most else 0.0,
        max_cost=cost_of(model.price, *most) if count.most else 0.0,
    )


def _size(job: Job, share: float) -> Size:
    rarer = math.ceil(rarer_count(job.searchable) * share)
    return Size(len(job.state.stages), rarer, len(job.data.development) * share)


def _calls(job: Job) -> Count:
    """The calls of one decision. A compile sends every row past a gate; otherwise the geometric mean is close."""
    module = job.state.build()
    fewest, most = module.call_range()
    return Count(most - 1 if module.gate else math.sqrt(fewest * most), most)


def _most_demos(state: State) -> int:
    return max((len(stage.demos) for stage in state.stages.values()), default=0)


def _call_size(state: State, texts: Sequence[str]) -> _CallSize:
    signatures = [stage.signature.build() for stage in state.stages.values()] or [UNSEEN_CALL]
    system = max(_tokens(system_message(signature, state.policy, state.language)) for signature in signatures)
    keys = tuple(f"q{number}" for number in range(1, 8))
    replies = [_characters(reply_schema(signature, keys)) / BYTES_PER_TOKEN for signature in signatures]
    scenarios = [*map(_tokens, texts)]
    earlier = sum(replies[:-1])  # A later stage reads what the earlier ones said.
    return _CallSize(
        system=system,
        inputs=sum(scenarios) / len(scenarios) + TYPICAL_FILL * earlier / 2,
        reply=TYPICAL_FILL * sum(replies) / len(replies) + 12,
        longest=2 * (max(scenarios) + sum(replies) + system),
    )


def _tokens(text: str) -> float:
    return len(text.encode()) / BYTES_PER_TOKEN


def _characters(schema: Schema) -> int:
    """The longest reply that a schema allows, roughly."""
    if "properties" in schema:
        return sum(len(name) + 6 + _characters(part) for name, part in schema["properties"].items())
    if "items" in schema:
        return int(schema.get("maxItems", 5) * _characters(schema["items"]))
    return int(schema.get("maxLength", 8))
