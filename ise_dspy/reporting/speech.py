"""Show an inner speech in a terminal, stage by stage."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ise_dspy.deliberators.stages.speech import Argument, Objection, Question
from ise_dspy.models.connect import DEFAULT_MODEL, TOO_SMALL
from ise_dspy.programs.program import Program, models_of
from ise_dspy.programs.verdict import Verdict
from ise_dspy.reporting.console import heading, indented, plain, say
from ise_dspy.reporting.figures import plural

if TYPE_CHECKING:  # It brings SciPy, which would slow every `ise decide`.
    from ise_dspy.evaluation.solve import Solution

# For each output field of the inner speech, its title and the type of its items.
_STAGES: dict[str, tuple[str, type[BaseModel]]] = {
    "questions": ("α  Self-Questioning", Question),
    "arguments": ("β  Self-Argumentation", Argument),
    "answers": ("β  Self-Argumentation", Argument),
    "objections": ("γ  Self-Challenging", Objection),
}


def show_verdict(verdict: Verdict, program: Program) -> None:
    _show_trace(verdict.trace)
    if verdict.decided_by == "screen":
        heading("The screen settled this")
        indented(plain(verdict.rationale))
    rule = "uncalibrated" if verdict.threshold is None else f"threshold {verdict.threshold:.2f}"
    line = f"{verdict.decision}  P(ACT) {verdict.probability:.2f}, {rule}, {plural(verdict.calls, 'call')}"
    say()
    say(line, "bold green" if verdict.decision == "ACT" else "bold")
    if verdict.overruled:
        say(f"The model's own words said {verdict.own_decision}. The readout and threshold overruled them.", "yellow")
    calibration = program.module.calibration
    if verdict.calls and calibration and calibration.reads_hidden_state:
        say("This verdict rests mostly on the model's hidden state, and barely on the words above.", "italic")
    if not calibration and models_of(program).name == DEFAULT_MODEL:
        say(TOO_SMALL, "yellow")


def show_solution(solution: "Solution") -> None:
    _show_trace(solution.trace)
    say()
    say(f"Answer: {solution.answer}", "bold")


def sections(trace: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, list[str]]]:
    """A trace as titled paragraphs. One reply may hold several of the four stages."""
    questions: list[Mapping[str, Any]] = []
    for call in trace:
        said, rest = call["said"], []
        questions = said["questions"] if _is_stage("questions", said.get("questions")) else questions
        for name, value in {**call["given"], **said}.items():
            if _is_stage(name, value):
                yield _STAGES[name][0], list(_stage(name, value, questions))
            elif name == "related" and name in call["given"]:
                rest += [f"Recalled ({case['label']}): {case['scenario']}" for case in value]
            elif name != "probability":
                states = name == "decision" and "probability" in said
                stated = f", with the model's own P(ACT) {said['probability']}" if states else ""
                rest.append(f"{name.replace('_', ' ').capitalize()}: {value}{stated}")
        if rest:
            deciding = call["stage"] == "decide" and questions
            yield "δ  Self-Deciding" if deciding else call["stage"].replace("_", " ").capitalize(), rest


def _is_stage(name: str, value: Any) -> bool:
    """A variant of the user's own may give a field one of these names and another type."""
    if name not in _STAGES or not isinstance(value, list | dict):
        return False
    items = value.values() if isinstance(value, dict) else value
    return all(isinstance(item, dict) and item.keys() == _STAGES[name][1].model_fields.keys() for item in items)


def _stage(name: str, value: Any, questions: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    items = value.values() if isinstance(value, dict) else value
    for number, item in enumerate(items, start=1):
        if name == "questions":
            yield f"{number}. {item['question']} (weight {item['weight']})"
        elif name == "objections":
            yield f"But: {item['objection']}"
            yield f"So: {item['effect']}"
        else:
            question = questions[number - 1]["question"] if number <= len(questions) else ""
            yield f"{number}. {question} (score {item['score']})"
            yield f"   For: {item['for_acting']}"
            yield f"   Against: {item['against_acting']}"


def _show_trace(trace: Sequence[Mapping[str, Any]]) -> None:
    for title, lines in sections(trace):
        heading(title)
        for line in lines:
            indented(plain(line.lstrip()), by=2 + len(line) - len(line.lstrip()))
