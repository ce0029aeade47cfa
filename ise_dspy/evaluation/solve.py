"""Answer hard questions, and score the ways of doing so side by side."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Unpack

from pydantic import BaseModel
from scipy import stats

from ise_dspy.deliberators.stages.adapter import BadReply
from ise_dspy.deliberators.stages.stage import Staged, logged_calls, trace_of
from ise_dspy.deliberators.variants.cognitive_tools import DEFAULT_MAX_STEPS
from ise_dspy.deliberators.variants.solvers import SOLVERS
from ise_dspy.errors import TooLongError, unknown_name
from ise_dspy.evaluation.parallel import in_order
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.keywords import ProgramKeywords
from ise_dspy.models.meter import Usage
from ise_dspy.programs.program import ProgramOptions
from ise_dspy.programs.roles import Models, bind, connect_roles
from ise_dspy.programs.signatures import load_signatures
from ise_dspy.programs.verdict import Spend, as_our_errors, checked_text

DEFAULT_METHOD = "cognitive-tools"
# A unit is dropped. A word that changes the value is no unit, nor is a lone letter: 3 million is not 3, nor 2x 2y.
_UNIT = r"(?!\s*(?:hundred|thousand|[a-z]+illion|[百千万亿]))(?:\s*%|(?:\s+[^\W\d]|[^\W\d]{2}|[\u4e00-\u9fff])\D*)?"
_NUMBER = re.compile(r"(-?)\s*[$€£¥]?\s*(-?)((?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)" + _UNIT)


@dataclass(frozen=True)
class Solution:
    answer: str
    trace: list[dict[str, Any]]
    calls: int


class MethodScore(BaseModel):
    rows: int
    correct: int
    bad_replies: int
    accuracy: float
    interval: tuple[float, float]
    mean_calls: float


class MethodScores(BaseModel):
    model: str
    methods: dict[str, MethodScore]
    usage: Usage


def solve(question: str, *, method: str = DEFAULT_METHOD, **options: Unpack[ProgramKeywords]) -> Solution:
    """Answer a question by `cognitive-tools`, `cognitive-prompting`, `cot` or `flat`."""
    checked, text = ProgramOptions.of(options), checked_text(question, what="question")
    solver = _solver(method, checked)
    with bind(connect_roles(checked, {}), checked).in_use(), logged_calls() as calls, as_our_errors():
        answer = solver(question=text).answer
    return Solution(answer, trace_of(calls), Spend.of(calls).calls)


def score_methods(
    pairs: Sequence[tuple[str, str]], method: str | None, options: ProgramOptions, progress: Progress = QUIET
) -> MethodScores:
    """One method, or all four, on pairs of question and answer."""
    models = bind(connect_roles(options, {}), options)
    scores = {name: _score(name, pairs, options, models, progress) for name in ([method] if method else SOLVERS)}
    return MethodScores(model=models.target.model, methods=scores, usage=models.meter.usage)


def _score(
    method: str, pairs: Sequence[tuple[str, str]], options: ProgramOptions, models: Models, progress: Progress
) -> MethodScore:
    solver = _solver(method, options)
    too_long: list[TooLongError] = []

    def attempt(pair: tuple[str, str]) -> tuple[bool | None, int]:
        with models.in_use(), logged_calls() as calls:
            try:
                right = canonical(solver(question=pair[0]).answer) == canonical(pair[1])
            except BadReply:
                right = None
            except TooLongError as error:
                right = None
                too_long.append(error)
        advance()
        return right, Spend.of(calls).calls

    with progress.task(method, len(pairs)) as advance:
        marks, calls = zip(*in_order(attempt, pairs, models), strict=True)
    if len(too_long) == len(pairs):  # That is no fault of one row.
        raise too_long[0]
    correct = marks.count(True)
    return MethodScore(
        rows=len(pairs),
        correct=correct,
        bad_replies=marks.count(None),
        accuracy=correct / len(pairs),
        interval=tuple(stats.binomtest(correct, len(pairs)).proportion_ci(method="wilson")),
        mean_calls=sum(calls) / len(pairs),
    )


def canonical(text: str) -> Decimal | str:
    """An answer as it is compared. GSM8K's follows `####`.

    >>> canonical("1,000") == canonical("$1000") == canonical("1000.0") == canonical("So #### 1000 eggs.")
    True
    """
    text = " ".join(text.rpartition("####")[2].casefold().split()).rstrip(".。").replace("−", "-")
    if number := _NUMBER.fullmatch(text):
        return Decimal((number[1] or number[2]) + number[3].replace(",", ""))
    return text


def _solver(method: str, options: ProgramOptions) -> Staged:
    if method not in SOLVERS:
        raise unknown_name("method", method, SOLVERS)
    language = options.language or "en"
    specs = load_signatures(SOLVERS[method].stages, language, overrides=options.signatures)
    steps = DEFAULT_MAX_STEPS if options.max_steps is None else options.max_steps
    return SOLVERS[method](specs, policy=options.policy or "", language=language, max_steps=steps)
