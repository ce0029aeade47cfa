"""What the stages say, as types with enforced limits, and the table from which signatures pick them by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, Field, GetJsonSchemaHandler, StringConstraints

Label = Literal["ACT", "ABSTAIN"]
T = TypeVar("T")


def _bare_word(value: Any) -> Any:
    """`act`, `ACT.` and `**ACT**` are one answer."""
    return value.strip(" \n*`.!。").upper() if isinstance(value, str) else value


def as_label(value: Any) -> Label | None:
    """A user's module may decide with a word, a bool, or a member of an enum."""
    value = getattr(value, "value", value)
    if isinstance(value, bool):
        return "ACT" if value else "ABSTAIN"
    return _bare_word(value) if isinstance(value, str) and _bare_word(value) in get_args(Label) else None


def _number_as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


@dataclass(frozen=True)
class _AskedLength:
    """A length that the prompt and the schema ask for. A text that runs over it still counts, whole."""

    characters: int

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return handler(schema) | {"maxLength": self.characters}


_WORDS = StringConstraints(strip_whitespace=True, min_length=1)

Decision = Annotated[Label, BeforeValidator(_bare_word)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Phrase = Annotated[str, _WORDS, _AskedLength(200)]
Sentence = Annotated[str, _WORDS, _AskedLength(300)]
Remark = Annotated[str, _WORDS, _AskedLength(600)]
Paragraph = Annotated[str, _WORDS, _AskedLength(1500)]
Action = Literal["understand_question", "recall_related", "examine_answer", "backtracking", "finish"]


class Question(BaseModel):
    """α: something that matters here, and how much."""

    question: Phrase
    weight: Fraction


class Argument(BaseModel):
    """β: both sides of one question. A score of 1 favours acting."""

    for_acting: Sentence
    against_acting: Sentence
    score: Fraction


class Objection(BaseModel):
    """γ: an attack on the arguments, and what it changes."""

    objection: Sentence
    effect: Sentence


# Types are looked up here and never imported by name, because program files come from other people.
TYPES: dict[str, Any] = {
    "text": str,
    "list": list[Any],
    "integer": int,
    "boolean": bool,
    "fraction": Fraction,
    "sentence": Sentence,
    "remark": Remark,
    "paragraph": Paragraph,
    "decision": Decision,
    "action": Action,
    "answer": Annotated[Phrase, BeforeValidator(_number_as_text)],
    "questions": Annotated[list[Question], Field(min_length=5, max_length=7)],
    "arguments": Annotated[list[Argument], Field(min_length=5, max_length=7)],
    "objections": Annotated[list[Objection], Field(min_length=1, max_length=3)],
    # Between calls, questions and arguments travel under the keys q1, q2, ..., so they cannot slip out of step.
    "numbered_questions": dict[str, Question],
    "numbered_arguments": dict[str, Argument],
}


def numbered(items: Sequence[T]) -> dict[str, T]:
    return {f"q{number}": item for number, item in enumerate(items, start=1)}


def mean_score(questions: Mapping[str, Question], answers: Mapping[str, Argument]) -> float:
    """The mean of β's scores under α's weights; the plain mean if every weight is zero."""
    weights = {key: question.weight for key, question in questions.items()}
    if not any(weights.values()):
        weights = dict.fromkeys(weights, 1.0)
    return sum(weight * answers[key].score for key, weight in weights.items()) / sum(weights.values())


def weighted_score(questions: Mapping[str, Question], answers: Mapping[str, Argument]) -> float:
    """The mean score, rounded as δ is shown it."""
    return round(mean_score(questions, answers), 2)


def debate_in(said: Mapping[str, Any]) -> tuple[dict[str, Question], dict[str, Argument]] | None:
    """The questions and their arguments among some stages' outputs, if both are there."""
    questions = _all_of(Question, said.get("questions"))
    answers = _all_of(Argument, said.get("answers") or said.get("arguments"))
    return (questions, answers) if questions and questions.keys() == answers.keys() else None


def _all_of(kind: type[T], items: Any) -> dict[str, T]:
    """A user's own field may have one of our names and another type."""
    items = numbered(items) if isinstance(items, list) else items
    return items if isinstance(items, dict) and all(isinstance(item, kind) for item in items.values()) else {}


def one_sided(answers: Mapping[str, Argument]) -> bool:
    scores = [answer.score for answer in answers.values()]
    return min(scores) > 0.5 or max(scores) < 0.5
