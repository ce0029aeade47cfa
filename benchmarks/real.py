"""The search and the inner speech on a real model, against people's labels."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

import dspy
import numpy as np
from sklearn.metrics import roc_auc_score

import ise_dspy as ise
from benchmarks.peers import accuracy, examples
from ise_dspy.data.load import load_splits
from ise_dspy.data.rows import Row
from ise_dspy.evaluation.metrics import gain, score
from ise_dspy.evaluation.outcomes import Outcome, run_rows
from ise_dspy.evaluation.replies import replies_of
from ise_dspy.fitting.cascade import fit_readouts
from ise_dspy.fitting.crossfit import CrossFit
from ise_dspy.fitting.goal import Goal
from ise_dspy.fitting.table import Labels
from ise_dspy.fitting.thresholds import best_threshold
from ise_dspy.optimise.compile import run_compile
from ise_dspy.optimise.estimate import estimate
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.silence import silenced
from ise_dspy.optimise.steps.split import split
from ise_dspy.programs.program import file_of, models_of
from ise_dspy.reporting.figures import difference, figure
from ise_dspy.stats.intervals import paired_gain
from ise_dspy.stats.rates import cells_of, per_group, rate

ROWS, SPEECH_ROWS = 300, 150
PATIENT = {"threads": 100, "request_timeout": 3000}
POLICIES = {
    "huixiangdou": (
        "The bot supports the OpenMMLab and InternLM open-source projects. It should answer (ACT) technical questions "
        "that it can help with, and stay out of the rest."
    ),
    "email-intent": "Flag the sentence (ACT) when the recipient needs to do something about it.",
}


def drawn(source: str) -> dict[str, list[Row]]:
    """300 development rows and at most 300 test rows, at random."""
    splits, rng = load_splits(source), random.Random(0)
    development, test = (rng.sample(rows, min(len(rows), ROWS)) for rows in (splits.development, splits.test))
    return {"train": development, "test": test}


def records(splits: dict[str, list[Row]]) -> list[dict[str, str]]:
    return [
        {"id": row.id, "scenario": row.scenario, "label": row.label, "group": row.group, "split": name}
        for name, rows in splits.items()
        for row in rows
    ]


def settings(source: str, model: str, api_base: str | None) -> dict[str, Any]:
    policy = POLICIES.get(source.partition(":")[0])
    return {"model": model, "api_base": api_base, "policy": policy, **({} if model.startswith("hf/") else PATIENT)}


def guide(source: str, model: str, api_base: str | None, teacher: str | None, hidden: bool) -> Iterator[str]:
    options = settings(source, model, api_base) | {"teacher": teacher, "group_column": "group", "hidden_states": hidden}
    if model.startswith("hf/"):
        options |= {"api_base": None, "teacher_api_base": api_base, "request_timeout": PATIENT["request_timeout"]}
    job = split("direct", records(drawn(source)), Options.of(options))
    foreseen, done = estimate(job), run_compile(job)
    result, usage = done.result, done.result.usage
    yield "| Program | F1 | Accuracy | Tokens read a decision |"
    yield "|---|---|---|---|"
    for name, one in result.test.items():
        f1, tokens = figure(one.f1, one.intervals["f1"]), one.per_decision.input_tokens
        yield f"| {name} | {f1} | {one.accuracy:.3f} | {tokens:.0f} |"
    own = [Outcome(one.row, one.own_decision) for one in done.test["compiled"]]
    calls = usage.calls - result.usage_by_step["test"].calls
    tokens = foreseen.expected_input_tokens + foreseen.expected_output_tokens
    ratios = foreseen.expected_calls / usage.calls, tokens / (usage.input_tokens + usage.output_tokens)
    yield ""
    yield f"- Over the calibrated starting prompt: {difference(result.gains['calibrated'])}."
    yield f"- By its own decisions: F1 {score(own).f1:.3f}, a gain of {difference(gain(own, done.test['untuned']))}."
    yield f"- {calls} calls before the test, which is {calls / len(job.data.development):.2f} a development row."
    yield "- The dry run foresaw {:.2f} times the calls, and {:.2f} times the tokens.".format(*ratios)
    for one in result.finalists:
        yield f"- {one.title}: F1 {one.f1:.3f} on {one.rows} rows; {one.lost_because or 'chosen'}."
    yield f"- The guide: {result.guide}"


def plain_gepa(source: str, model: str, api_base: str | None, teacher: str | None) -> Iterator[str]:
    """DSPy's GEPA as it comes, at our budget. Its winner gets our readout and threshold, on its validation rows."""
    splits, options = drawn(source), settings(source, model, api_base)
    learning, judging = splits["train"][: 2 * ROWS // 3], splits["train"][2 * ROWS // 3 :]
    lm, reflection_lm = (ise.connect(name, api_base=api_base, request_timeout=3000) for name in (model, teacher))
    optimiser = dspy.GEPA(accuracy, max_metric_calls=int(1.5 * ROWS), reflection_lm=reflection_lm, num_threads=100)
    with silenced(), dspy.context(lm=lm, adapter=dspy.JSONAdapter(), trace=[], disable_history=True):
        module = ise.load("direct", policy=options["policy"]).module
        tuned = optimiser.compile(module, trainset=examples(learning), valset=examples(judging))
    rows = records({"train": judging, "test": splits["test"]})
    test = ise.compile(tuned, rows, optimiser="none", **options).results["test"]
    for name, title in (("untuned", "By its own decisions"), ("compiled", "Calibrated")):
        f1, tokens = figure(test[name]["f1"], test[name]["intervals"]["f1"]), test[name]["per_decision"]["input_tokens"]
        yield f"- {title}: F1 {f1}, for {tokens:.0f} tokens read a decision."


def inner_speech(source: str, model: str, api_base: str | None) -> Iterator[str]:
    """Each variant untuned, by its own decisions and calibrated. The readout and threshold are cross-validated."""
    rows = drawn(source)["test"][:SPEECH_ROWS]
    yield f"| {len(rows)} rows | Own F1 | Gain | Calibrated F1 | Gain | AUC | Tokens written | Readout |"
    yield "|---" * 8 + "|"
    direct = None
    for variant in ("direct", "ise-minimal", "ise-internalized"):
        program = ise.load(variant, **settings(source, model, api_base))
        outcomes = run_rows(program.module, rows, models_of(program), evidence=True)
        fit = fit_readouts(Labels.of(rows), replies_of(file_of(program).deliberator, outcomes), hidden=False, seed=0)
        counts = _cross_validated(rows, fit.method)
        direct = direct or (outcomes, counts)
        cells = [
            f"{score(outcomes).f1:.3f}",
            difference(gain(outcomes, direct[0])),
            f"{rate('f1', counts.sum(axis=0)):.3f}",
            difference(paired_gain(counts, direct[1])),
            f"{roc_auc_score([row.act for row in rows], np.nan_to_num(fit.method.probabilities({}), nan=0.5)):.3f}",
            f"{score(outcomes).per_decision.output_tokens:.0f}",
            ", ".join(fit.cascade.readouts["final"].weights),
        ]
        yield f"| `{variant}` | {' | '.join(cells)} |"


def _cross_validated(rows: Sequence[Row], method: Any) -> Any:
    labels = Labels.of(rows)
    thresholds = np.zeros(len(rows))
    for seen, held_out in CrossFit(labels, 0).folds():
        thresholds[held_out] = best_threshold(labels.only(seen), method, {}, Goal()).threshold
    said = labels.said(method.probabilities({}), thresholds)
    return per_group(cells_of(labels.act, said, labels.weight), labels.group)
