"""A caricature of a language model: it has common sense, learns from its prompt, and errs repeatably."""

import json
import math
import operator
import random
import re
from dataclasses import KW_ONLY, dataclass
from functools import cache
from itertools import accumulate

from tests.simulated import stages
from tests.simulated.mind import Mind, digest, sigmoid
from tests.simulated.prompts import read_prompt, structured, verdict_in
from tests.simulated.replies import fill, fit, resolve
from tests.simulated.rules import RULES
from tests.simulated.server import Reply, text_of
from tests.simulated.teacher import Teacher

HEDGING = 0.6  # Stated probabilities are more timid than the model's leaning; its token probabilities are not.
ANCHOR_DRAG = 3.0
TOOLS = ("understand_question", "recall_related", "examine_answer", "backtracking")
TOKEN = re.compile(r" ?\w{1,4}|[^\w]{1,4}")
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


@dataclass(frozen=True)
class Judge:
    """A model for `Server`, whose reply depends on the request alone.

    `rule` names the hidden rule, which the model does not know until its prompt states or shows it. `bias` is added
    to its log odds of ACT: at 3 it acts on most scenarios and ranks them as before. `noise` scales its errors.
    `anchor` is how far a `severity` input drags it towards ABSTAIN: 1 is a strong effect. Each `seed` is a different
    model of the same quality. Above temperature 0, the request's own `seed` picks the sample.
    """

    rule: str = "exception"
    _: KW_ONLY
    bias: float = 0.0
    noise: float = 1.0
    logprobs: bool = True
    anchor: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.rule not in RULES:
            raise ValueError(f"unknown rule {self.rule!r}; choose from {', '.join(RULES)}")

    def __call__(self, request: dict) -> Reply:
        rule, temperature = RULES[self.rule], request.get("temperature") or 0.0
        sample = (temperature, request.get("seed")) if temperature > 0 else None
        texts = [text_of(message) for message in request["messages"]]
        teacher = Teacher(rule, random.Random(digest(self.seed, texts, sample)))
        if reflection := teacher.reflect(texts[-1]):
            return Reply(reflection)
        prompt = read_prompt(request)
        if lesson := teacher.answer(prompt):
            return Reply(json.dumps(fill(prompt.schema, **lesson), ensure_ascii=False))

        mind = Mind(prompt, rule, noise=self.noise, seed=self.seed, temperature=temperature, sample=sample)
        leaning = stages.weigh(mind) + self.bias
        if isinstance(severity := structured(prompt.inputs.get("severity")), int | float):
            leaning -= self.anchor * ANCHOR_DRAG * severity
        leaning = mind.obeying_hint(leaning)
        fields = _verdict(mind, leaning)
        for more in (_inner_speech, _critique, _tool_use):  # Only as far as the call asks, since each takes time.
            if not prompt.outputs or prompt.outputs.keys() - fields.keys():
                fields |= more(mind, leaning)
        text = json.dumps(fit(fields, prompt.schema, prompt.schema), ensure_ascii=False)
        return Reply(text, logprobs=_logprobs(text, leaning) if self.logprobs and request.get("logprobs") else None)


def _verdict(mind: Mind, leaning: float) -> dict:
    explanation = stages.explain(mind, leaning > 0)
    return {
        "reasoning": explanation,
        "rationale": explanation,
        "decision": "ACT" if leaning > 0 else "ABSTAIN",
        "probability": round(20 * sigmoid(HEDGING * leaning)) / 20,
    }


def _inner_speech(mind: Mind, leaning: float) -> dict:
    questions = stages.questions_given(mind) or stages.ask(mind)
    keys = resolve(mind.prompt.outputs.get("answers", {}), mind.prompt.schema).get("properties", {})
    arguments = stages.argue(mind, questions, len(keys) or len(questions))
    return {
        "questions": questions,
        "arguments": arguments,
        "answers": arguments,
        "objections": stages.challenge(mind),
        # Asked how bad its own objections are, a model says "fairly" whatever the case.
        "severity": round(mind.rng.uniform(0.3, 0.9), 1),
    }


def _critique(mind: Mind, leaning: float) -> dict:
    """A second look finds fault with a verdict that it does not share, and with close calls."""
    earlier = verdict_in("\n".join(value for name, value in mind.prompt.inputs.items() if name != "scenario"))
    doubtful = abs(leaning) < 0.7 or earlier == (leaning <= 0)
    opinion = f"{'I doubt the answer.' if doubtful else 'The answer holds.'} {stages.explain(mind, leaning > 0)}"
    return {
        "feedback": opinion,
        "needs_revision": doubtful,
        "evaluation": opinion,
        "sound": not doubtful,
        "lesson": f"Weigh every detail next time. {stages.explain(mind, leaning > 0)}",
    }


def _tool_use(mind: Mind, leaning: float) -> dict:
    inputs = mind.prompt.inputs
    task = inputs.get("scenario") or inputs.get("question") or inputs.get("problem", "")
    steps = structured(inputs.get("steps"))
    taken = len(steps) if isinstance(steps, list) else sum(tool in inputs.get("steps", "") for tool in TOOLS)
    plan = digest(task)
    return {
        "thought": f"I have taken {taken} steps so far.",
        "action": TOOLS[(plan // 2 + taken) % len(TOOLS)] if taken <= plan % 2 else "finish",
        "request": "Set out what matters most here.",
        "result": stages.explain(mind, leaning > 0),
        "answer": _calculate(task),
    }


def _calculate(question: str) -> str:
    """All the mathematics that it knows: the first operation on two whole numbers, such as `17 * 3`."""
    found = re.search(r"(\d{1,15})\s*([-+*/])\s*(\d{1,15})", question)
    if not found or (found[2] == "/" and not int(found[3])):
        return "0"
    return str(OPERATORS[found[2]](int(found[1]), int(found[3]))).removesuffix(".0")


def _logprobs(text: str, leaning: float) -> list[dict]:
    """The model is certain of every token but the first of its decision."""
    decision = re.search(r'"decision": "(?=ACT|ABSTAIN)', text)
    pieces = TOKEN.findall(text)
    tokens = list(map(_certain, pieces))
    if decision:
        place = list(accumulate(map(len, pieces))).index(decision.end()) + 1
        choices = {"ACT": -math.log1p(math.exp(-leaning)), "ABST": -math.log1p(math.exp(leaning))}
        ranked = sorted(choices, key=choices.__getitem__, reverse=True)
        top = [{"token": token, "logprob": choices[token]} for token in ranked]
        tokens[place] = {"token": pieces[place], "logprob": choices[pieces[place]], "top_logprobs": top}
    return tokens


@cache
def _certain(token: str) -> dict:
    return {"token": token, "logprob": 0.0, "top_logprobs": [{"token": token, "logprob": 0.0}]}
