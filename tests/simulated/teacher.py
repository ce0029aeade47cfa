"""The model as a prompt engineer, for MIPROv2, GEPA, SIMBA and COPRO.

It states a clause of the hidden rule only by chance, which grows with the labelled examples in its prompt that bear
the clause out, and is nil without any. One that was flagged as a mistake draws more attention than one in a list.
"""

import json
import random
import re
import textwrap
from dataclasses import dataclass

from tests.simulated.cues import CUES, Facts, read_facts
from tests.simulated.prompts import Prompt, structured, verdict_in
from tests.simulated.rules import MILD, Clause, Rule, pull, stated, support

# The chance of seeing a clause in one telling example, and of repeating one that an earlier call wrote down.
FROM_MISTAKE, FROM_EXAMPLE, FROM_NOTES = 0.4, 0.15, 0.6
HALF_SEEN = 0.3  # The chance of stating one cue alone of a clause that has two.
WRONG_RULE = 0.3  # The chance, having learnt nothing, of making something up.
RETRACTED = 0.5  # The chance of dropping a wrong clause that a mistake contradicts.

PLATITUDES = (
    "Read the whole input before answering.",
    "Weigh the benefit against the cost of a disturbance.",
    "Think about what the user would want.",
    "Be specific and concise.",
    "Ground every claim in the details given.",
    "Consider both sides before settling.",
    "Take the view of a thoughtful personal aide.",
    "Work through the matter step by step.",
    "Keep your confidence in line with the evidence.",
    "Attend to timing as well as importance.",
    "Assume nothing that is not stated.",
    "Check your answer once before giving it.",
)

_REFLECTION = re.compile(r"```\n(.*?)\n```\n\nThe following are examples.*?```\n(# Example .*)\n```", re.DOTALL)
_RECORD = re.compile(r"## Inputs\n(.*?)## Generated Outputs\n(.*?)## Feedback\n(.*?)(?=\n# Example |\Z)", re.DOTALL)
_ATTEMPT = re.compile(r"Instruction #\d+: (.*?)(?:»|\n\[\d+\] «|\nPrefix #).*?Score #\d+: ([\d.]+)", re.DOTALL)


@dataclass(frozen=True)
class Example:
    facts: Facts
    act: bool
    mistaken: bool = False


class Teacher:
    def __init__(self, rule: Rule, rng: random.Random) -> None:
        self.rule = rule
        self.rng = rng

    def reflect(self, text: str) -> str | None:
        """The gepa library's own free-text reflection, or None if `text` is something else."""
        if not (found := _REFLECTION.search(text)):
            return None
        instruction, records = found.groups()
        return f"```\n{self._review(instruction, _RECORD.findall(records))}\n```"

    def answer(self, prompt: Prompt) -> dict | None:
        """The fields of an optimiser's own signature, or None if `prompt` is something else."""
        inputs, outputs = prompt.inputs, prompt.outputs
        if "observations" in outputs:
            clauses = self._notice(_labelled(inputs.get("examples", "").split("Example(")))
            return {"observations": _notes("Each example is an everyday situation with a label.", clauses)}
        if "summary" in outputs and "observations" in inputs:
            return {"summary": _notes("The data are short everyday situations.", self._recall(inputs["observations"]))}
        if "program_description" in outputs or "module_description" in outputs:
            description = "It weighs a situation and helps to decide whether an assistant should speak."
            return {"program_description": description, "module_description": description}
        if "proposed_instruction" in outputs:
            demos = inputs.get("task_demos", "")
            first_field = re.escape(demos.partition(":")[0])
            examples = _labelled(re.split(rf"(?m)^{first_field}:", demos))
            current = inputs.get("basic_instruction") or _best_attempt(inputs.get("attempted_instructions", ""))
            proposal = self._rewrite(current, examples, inputs.get("dataset_description", ""))
            return {"proposed_instruction": proposal, "proposed_prefix_for_output_field": "Answer:"}
        if "new_instruction" in outputs:
            records = [
                (json.dumps(record["Inputs"]), json.dumps(record["Generated Outputs"]), record["Feedback"])
                for record in json.loads(inputs.get("examples_with_feedback", "[]"))
            ]
            return {"new_instruction": self._review(inputs.get("current_instruction", ""), records)}
        if "shortened_instruction" in outputs:
            clauses = stated(inputs["instruction"])
            return {"shortened_instruction": _notes(inputs["instruction"].partition(".")[0] + ".", list(clauses))}
        if "module_advice" in outputs:
            act = verdict_in(inputs.get("oracle_metadata", ""))
            facts = read_facts(inputs.get("program_inputs", ""))
            examples = [] if act is None else [Example(facts, act, mistaken=True)]
            advice = {name: self._rewrite("", examples) for name in structured(inputs.get("module_names")) or []}
            return {"discussion": "The worse run gave the details the wrong weight.", "module_advice": advice}
        return None

    def _review(self, instruction: str, records: list[tuple[str, str, str]]) -> str:
        examples = [_reviewed(instruction, *record) for record in records]
        return self._rewrite(instruction, [example for example in examples if example])

    def _rewrite(self, instruction: str, examples: list[Example], notes: str = "") -> str:
        known = {clause.key for clause in stated(instruction)}
        offered = {clause.key: clause for clause in [*self._notice(examples), *self._recall(notes)]}
        new = [clause for key, clause in offered.items() if key not in known]
        if not new and self.rng.random() < WRONG_RULE:
            new = [clause for clause in [self._guess(examples)] if clause.key not in known]
        additions = [clause.statement for clause in new]
        stale = [clause.statement for clause in stated(instruction) if self._retracts(clause, examples)]
        if not additions:
            unused = [platitude for platitude in PLATITUDES if platitude not in instruction]
            additions = self.rng.sample(unused, min(2, len(unused))) or ["Take care."]
            stale += PLATITUDES
        for sentence in stale:
            instruction = re.sub(rf"\s*{re.escape(sentence)}", "", instruction)
        return " ".join([instruction, *additions]).strip()

    def _notice(self, examples: list[Example]) -> list[Clause]:
        noticed = []
        for clause in self.rule.clauses:
            missed = 1.0
            for example in examples:
                chance = FROM_MISTAKE if example.mistaken else FROM_EXAMPLE
                missed *= (1 - chance) ** support(clause, example.facts, example.act)
            if self.rng.random() > missed:
                half_seen = len(clause.cues) > 1 and self.rng.random() < HALF_SEEN
                noticed.append(_mild(self.rng.choice(clause.cues), clause.weight > 0) if half_seen else clause)
        return noticed

    def _recall(self, notes: str) -> list[Clause]:
        return [clause for clause in stated(notes) if self.rng.random() < FROM_NOTES]

    def _guess(self, examples: list[Example]) -> Clause:
        """A wrong clause: a coincidence in one of the mistakes if there is one, or else pure invention."""
        right = {(cue, clause.weight > 0) for clause in self.rule.clauses for cue in clause.cues}
        seen = [(cue, example.act) for example in examples if example.mistaken for cue in example.facts.cues]
        anything = [(cue, act) for cue in CUES for act in (True, False)]
        wrong = [pair for pair in seen if pair not in right] or [pair for pair in anything if pair not in right]
        return _mild(*self.rng.choice(wrong))

    def _retracts(self, clause: Clause, examples: list[Example]) -> bool:
        if any(clause.key == right.key for right in self.rule.clauses):
            return False
        blamed = any(example.mistaken and support(clause, example.facts, example.act) < 0 for example in examples)
        return blamed and self.rng.random() < RETRACTED


def _mild(cue: str, act: bool) -> Clause:
    return Clause((cue,), MILD if act else -MILD)


def _notes(opening: str, clauses: list[Clause]) -> str:
    return " ".join([opening, *(clause.statement for clause in clauses)])


def _labelled(texts: list[str]) -> list[Example]:
    return [Example(read_facts(text), act) for text in texts if (act := verdict_in(text)) is not None]


def _reviewed(instruction: str, inputs: str, outputs: str, feedback: str) -> Example | None:
    """One of GEPA's records. The label is read from the feedback's words, or from its score and the reply."""
    facts = read_facts(inputs)
    said = verdict_in(outputs)
    if said is None:  # This stage gives no verdict, so suppose that the program did the obvious thing.
        said = facts.common_sense + pull(stated(instruction), facts) > 0
    if re.match(r"\W*(?:correct|right)\b(?! (?:answer|label|decision) (?:is|was))", feedback, re.IGNORECASE):
        return Example(facts, said)
    if mistake := re.search(r"\b(?:(miss(?:ed)?)|false alarm)\b", feedback, re.IGNORECASE):
        return Example(facts, act=bool(mistake[1]), mistaken=True)
    if score := re.search(r"score of (True|False|\d+(?:\.\d+)?)", feedback):
        mistaken = score[1] == "False" or (score[1] != "True" and float(score[1]) < 1)
        return Example(facts, said != mistaken, mistaken)
    if label := re.search(r"(?i:should|expected|label|right|correct|gold)\b[^.]*?\b(ACT|ABSTAIN)\b", feedback):
        return Example(facts, label[1] == "ACT", mistaken=said != (label[1] == "ACT"))
    if re.search(r"\b(?:wrong|incorrect)\b", feedback, re.IGNORECASE):
        return Example(facts, not said, mistaken=True)
    return None


def _best_attempt(attempts: str) -> str:
    if isinstance(lines := structured(attempts), list):
        attempts = "\n".join(lines)
    best, _ = max(_ATTEMPT.findall(attempts), key=lambda attempt: float(attempt[1]), default=("", 0))
    first, _, rest = best.partition("\n")
    return f"{first}\n{textwrap.dedent(rest)}".strip()
