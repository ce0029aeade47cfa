"""The four stages of inner speech. Split over calls, each knows only its own prompt and what the others wrote.

α that knows a clause asks a leading question, which β half follows. β that knows it scores by it in full. γ raises it
as an objection, which δ half heeds. δ can apply it only where an earlier stage happened to mention its cues.
"""

from statistics import fmean

from tests.simulated.cues import CONSIDERATIONS, CUES
from tests.simulated.mind import Mind, logit, sigmoid
from tests.simulated.prompts import numbers, structured
from tests.simulated.rules import MILD, Clause, pull, stated, strongest

OPEN_QUESTION = "What else stands out?"
HEEDED = 0.5  # The weight given to a clause that another stage raised.
MENTIONED = 0.6  # The chance that β passes on a detail that it sees no use for.
SPOKEN = 0.4  # A clause is put into words once the model holds it this strongly.


def ask(mind: Mind) -> list[dict]:
    questions = [{"question": item.question, "weight": round(item.weight / 1.5, 1)} for item in CONSIDERATIONS]
    questions.append({"question": OPEN_QUESTION, "weight": 0.5})
    leading = [{"question": f"{clause.statement[:-1]}?", "weight": 1.0} for clause in _spoken(mind.applicable)]
    return questions + leading[:2]


def questions_given(mind: Mind) -> list[dict]:
    given = structured(mind.prompt.inputs.get("questions"))
    if not isinstance(given, list | dict):
        return []
    items = given.values() if isinstance(given, dict) else given
    return [item if isinstance(item, dict) else {"question": str(item)} for item in items]


def argue(mind: Mind, questions: list[dict], count: int) -> list[dict]:
    """`count` arguments, whose scores add up, in log odds, to what β makes of the scenario."""
    asked = [str(question.get("question", "")) for question in questions]
    asked = (asked + [OPEN_QUESTION] * count)[:count]
    raised = [Clause(clause.cues, clause.weight * HEEDED) for clause in stated("\n".join(asked))]
    applied = [clause for clause in strongest([*mind.applicable, *raised]) if clause.holds(mind.facts)]
    pulls = [mind.facts.pulls.get(question, 0.0) for question in asked]
    total = mind.obeying_hint(sum(pulls) + pull(applied, mind.facts) + mind.misreading + mind.jitter)
    colouring = (total - sum(pulls)) / count

    used = {cue for clause in applied for cue in clause.cues}
    details = [quote for cue, quote in mind.facts.cues.items() if cue in used or mind.rng.random() < MENTIONED]
    remarks = " ".join([*details, *(clause.statement for clause in _spoken(applied))])
    remarks_at = asked.index(OPEN_QUESTION) if OPEN_QUESTION in asked else count - 1
    arguments = []
    for index, (question, own) in enumerate(zip(asked, pulls, strict=True)):
        point = f"{mind.facts.quotes.get(question, '')} {remarks if index == remarks_at else ''}".strip()
        favours = (own or colouring) > 0
        arguments.append(
            {
                "for_acting": point if point and favours else "A word now might help.",
                "against_acting": point if point and not favours else "Any interruption has a cost.",
                "score": round(sigmoid(own + colouring), 2),
            }
        )
    return arguments


def challenge(mind: Mind) -> list[dict]:
    general = {"objection": "I may be guessing at what the user wants.", "effect": "It leaves me a little less sure."}
    overlooked = [clause for clause in _spoken(mind.applicable) if clause.key not in _argued(mind)]
    return [{"objection": clause.statement, "effect": "The arguments missed this."} for clause in overlooked] + [
        general
    ]


def weigh(mind: Mind) -> float:
    """The log odds of ACT: from the scenario, from earlier stages, or from both where both are in view."""
    inputs = mind.prompt.inputs
    scores = numbers("score", _arguments(mind))
    if not scores:
        return mind.leaning
    argued = sum(map(logit, scores))
    if isinstance(weighted := structured(inputs.get("weighted_score")), int | float):
        argued = fmean([argued, len(scores) * logit(weighted)], [3, 1])
    objections = [Clause(clause.cues, clause.weight * HEEDED) for clause in stated(inputs.get("objections", ""))]
    fresh = [clause for clause in strongest([*mind.applicable, *objections]) if clause.key not in _argued(mind)]
    argued += sum(clause.weight for clause in fresh) + mind.jitter
    return fmean([argued, mind.leaning]) if "scenario" in inputs else argued


def explain(mind: Mind, act: bool) -> str:
    facts = mind.facts
    reasons = [facts.quotes[question] for question, value in facts.pulls.items() if (value > 0) == act][:2]
    reasons += [
        f"It matters that {CUES[cue].condition}."
        for clause in _spoken(mind.applicable)
        if (clause.weight > 0) == act
        for cue in clause.cues
    ]
    return " ".join([*reasons, f"On balance it is better to {'say something' if act else 'leave it'}."])


def _spoken(clauses: list[Clause]) -> list[Clause]:
    return [clause for clause in clauses if abs(clause.weight) >= SPOKEN * MILD]


def _arguments(mind: Mind) -> str:
    return mind.prompt.inputs.get("answers") or mind.prompt.inputs.get("arguments", "")


def _argued(mind: Mind) -> set:
    return {clause.key for clause in stated(_arguments(mind))}
