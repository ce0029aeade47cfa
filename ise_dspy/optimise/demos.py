"""Where demos come from: worked rows, and the model's own traces that ended in the right decision."""

import json
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import dspy
from dspy.lm15 import Message, Request, Response, Usage

from ise_dspy.data.rows import LABELS, Row
from ise_dspy.deliberators.deliberation import Deliberation
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.deliberators.stage_state import Demo, Origin
from ise_dspy.deliberators.stages.adapter import BadReply
from ise_dspy.deliberators.stages.prompt import as_json
from ise_dspy.deliberators.stages.speech import Label, as_label, numbered
from ise_dspy.deliberators.stages.stage import Call, logged_calls
from ise_dspy.deliberators.state import State
from ise_dspy.errors import InputError
from ise_dspy.evaluation.replies import through_every_tier

Demos = Mapping[str, Sequence[Demo]]  # By stage.

LABELLED_CONFIDENCE = 0.9  # The probability shown in a demo that is made from a label alone.
_GIVES_HINT_AWAY = re.compile(r"\bhint|这条提示|根据提示", re.IGNORECASE)


class Pool:
    """Demos to choose from, by stage and label."""

    def __init__(self) -> None:
        self._demos: defaultdict[str, dict[Label, list[Demo]]] = defaultdict(lambda: {label: [] for label in LABELS})

    def add(self, stage: str, demo: Demo) -> None:
        assert demo.origin.label is not None
        alike = self._demos[stage][demo.origin.label]
        if all(other.origin != demo.origin for other in alike):
            alike.append(demo)

    def count(self, label: Label) -> int:
        return max((len(by_label[label]) for by_label in self._demos.values()), default=0)

    def of(self, stage: str, label: Label) -> Sequence[Demo]:
        return self._demos[stage][label] if stage in self._demos else ()

    def balanced(self, index: int, per_label: int) -> Demos:
        """The `index`th set: as many demos of each label, in turn. A stage that lacks a label gets none."""
        chosen = {}
        for stage, by_label in self._demos.items():
            size = min(per_label, *map(len, by_label.values()))
            order = LABELS[:: -1 if index % 2 else 1]  # Models lean to the last demo's label.
            places = range(index * size, (index + 1) * size)
            chosen[stage] = [by_label[label][place % len(by_label[label])] for place in places for label in order]
        return chosen


class TraceLog:
    """Every call that is fit to be a demo, with its row.

    DSPy's demos do not say where they came from, and some optimisers keep wrong ones. A demo that is not found here is
    dropped.
    """

    def __init__(self) -> None:
        self._origins: defaultdict[tuple[str, str], set[Origin]] = defaultdict(set)
        self._lock = threading.Lock()

    def record(self, row: Row, result: Deliberation) -> None:
        with self._lock:
            for stage, demo in demos_in(row, result.calls, result.own_decision):
                self._origins[stage, _key(demo.fields)].add(demo.origin)

    def find(self, state: State, stage: str, example: Any, label: Label | None = None) -> Demo | None:
        signature = state.stages[stage].signature
        names = [*signature.inputs, *signature.outputs]
        fields = _fields({name: example[name] for name in names if name in example})
        if len(fields) < len(names) and not state.stages[stage].own:
            return None
        origins = [example["origin"]] if "origin" in example else self._origins.get((stage, _key(fields)), ())
        fitting = sorted((origin for origin in origins if label in (None, origin.label)), key=lambda origin: origin.id)
        return Demo(origin=fitting[0], fields=fields) if fitting else None


def demos_in(row: Row, calls: Iterable[Call], decided: Label | None = None) -> list[tuple[str, Demo]]:
    """A run's calls as demos, if the model's own last decision was right. A wrong draft on the way is left out."""
    said = [(call, dict(call.outputs)) for call in calls if call.outputs is not None]
    decisions = [decided] if decided else [call.decision for call, _ in said if call.decision]
    if decisions[-1:] != [row.label]:
        return []
    origin = Origin(id=row.id, fingerprint=fingerprint(row.scenario), label=row.label)
    demos = [
        (call.stage, Demo(origin=origin, fields=_fields(call.inputs | outputs)))
        for call, outputs in said
        if call.decision in (None, row.label)
    ]
    hinted = any(call.hinted for call, _ in said)
    return [(stage, demo) for stage, demo in demos if not (hinted and _mentions_hint(demo, row))]


def has_demos(state: State) -> bool:
    return any(stage.demos for stage in state.stages.values())


def with_demos(state: State, demos: Demos) -> State:
    stages = {
        name: stage.model_copy(update={"demos": tuple(demos.get(name, ()))}) for name, stage in state.stages.items()
    }
    return state.but(stages=stages)


def worked_pool(state: State, rows: Sequence[Row], per_label: int) -> Pool:
    """Demos that cost no call. The variant runs with a row's own words as its replies, so each stage has its inputs."""
    pool, module, lacking = Pool(), through_every_tier(state.but(calibration=None)), set()
    labels_suffice = True
    for row in sorted(rows, key=lambda row: row.worked is None):
        if pool.count(row.label) >= per_label or not (row.worked or labels_suffice):
            continue
        script = _ScriptedEngine(row)
        lm = dspy.LM("worked", engine=script, cache=False, num_retries=0)
        with dspy.context(lm=lm, gate_lm=None, trace=None, disable_history=True), logged_calls() as calls:
            try:
                module(scenario=row.scenario)
            except BadReply as error:
                if row.worked and not script.lacking:
                    raise InputError(f"Row {row.id}: `worked` is unusable ({error.problem}). Mend it.") from None
        lacking |= script.lacking
        found = demos_in(row, calls)
        if row.worked and not found and not script.lacking:
            raise InputError(f"Row {row.id}: the decision in `worked` is not its label, {row.label}. Mend it.")
        labels_suffice &= bool(found or row.worked)
        for stage, demo in found:
            pool.add(stage, demo)
    if not all(map(pool.count, LABELS)):
        raise InputError(
            f"The labeled optimiser cannot make demos for {state.variant}: it needs training rows of both labels whose "
            f"`worked` column gives {', '.join(sorted(lacking))}, since a demo never has a blank stage. "
            "Add such rows, or use --optimiser bootstrap."
        )
    return pool


class _ScriptedEngine:
    """A DSPy engine that answers every stage from one row."""

    def __init__(self, row: Row) -> None:
        confidence = LABELLED_CONFIDENCE if row.act else round(1 - LABELLED_CONFIDENCE, 2)
        self.fields = {"decision": row.label, "probability": confidence, **(row.worked or {})}
        if isinstance(self.fields.get("arguments"), list):
            self.fields.setdefault("answers", numbered(self.fields["arguments"]))
        if "rationale" in self.fields:
            self.fields.setdefault("reasoning", self.fields["rationale"])
        self.lacking: set[str] = set()

    def complete(self, request: Request) -> Response:
        asked = request.config.response_format["schema"]["properties"]
        if asked.get("decision", {}).get("type") == "boolean":
            self.fields["decision"] = as_label(self.fields["decision"]) == "ACT"
        self.lacking |= {name for name in asked if self.fields.get(name) is None}
        reply = Message.assistant(json.dumps({name: self.fields.get(name) for name in asked}))
        return Response(id=None, model=request.model, message=reply, finish_reason="stop", usage=Usage())


def _mentions_hint(demo: Demo, row: Row) -> bool:
    """Whether the model's words do. Inputs count too, since a later stage reads what the earlier ones said."""
    words = {name: value for name, value in demo.fields.items() if value != row.scenario}
    return bool(_GIVES_HINT_AWAY.search(_key(words)))


def _fields(values: Mapping[str, Any]) -> dict[str, Any]:
    """Plain JSON. Recalled cases are left out, or a later row could meet its own label inside a demo."""
    return {name: [] if name == "related" else as_json(value) for name, value in values.items()}


def _key(fields: Mapping[str, Any]) -> str:
    return json.dumps(as_json(fields), sort_keys=True, ensure_ascii=False)
