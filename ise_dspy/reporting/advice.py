"""The few plain sentences that the page and the terminal both lead with."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from ise_dspy.fitting.goal import CAPS
from ise_dspy.reporting.details import Detail
from ise_dspy.reporting.figures import RATES, VERDICTS, difference, dollars, figure, plural, shortened, some
from ise_dspy.reporting.subjects import Subject
from ise_dspy.stats.intervals import Gain
from ise_dspy.stats.score import PerDecision, Score
from ise_dspy.stats.significance import reversed_gain
from ise_dspy.sweeps.recipe import Comparison
from ise_dspy.sweeps.result import SweepResult
from ise_dspy.sweeps.standings import Standing, cost_measure, priced

LOW_RECALL = 0.7  # Below this, the headline itself points to the misses.
QUOTED_MISSES, QUOTE_WIDTH = 2, 100
_IN_WORDS = {"always-act": "always acting", "tfidf": "the text alone (tfidf)"}


@dataclass(frozen=True)
class Advice:
    """What to ship, and then a line or more on each topic. Commands stand between backticks."""

    headline: str
    topics: dict[str, list[str]]

    @property
    def sentences(self) -> list[str]:
        return [self.headline, *(line for lines in self.topics.values() for line in lines)]


def advice_on(subject: Subject) -> Advice:
    if not (subject.rival and subject.rival.versus):
        return Advice("No cell has finished, so there is nothing to recommend.", {})
    best, sweep, always = subject.details[0], subject.sweep, subject.baselines[0].test
    gain, rival = reversed_gain(subject.rival.versus), _IN_WORDS[subject.rival.name]
    assert always is not None
    topics = {
        "Recompile": [str(best.stored.recompile or "")],
        "Mistakes": [_mistakes(best.score, act_share=always.precision)],
        "Misses": [_misses(best) if best.score.fn else ""],
        "Cost": [_cost(best.score.per_decision), *([] if sweep or best.stored.kept else best.stored.advice)],
        "Gains": [_gains(subject)],
        "Threshold": [_threshold(subject)],
        "Other cells": [" ".join(_other_cells(subject, sweep)) if sweep else ""],
        "Findings": [*_findings(subject)],
        "What to do": [_next_step(subject, gain)],
    }
    return Advice(_headline(subject, gain, rival), {topic: lines for topic, lines in topics.items() if any(lines)})


def _headline(subject: Subject, gain: Gain, rival: str) -> str:
    best, test = subject.ranked[0], subject.details[0].score
    kept, f1 = subject.details[0].stored.kept, f"F1 {figure(test.f1, test.intervals['f1'])}"
    name = best.name if subject.sweep else "the starting program" if kept else "this program"
    broken = " and ".join(
        f"{RATES[CAPS[cap]]} is {figure(getattr(test, CAPS[cap]))}, against --{cap.replace('_', '-')} "
        f"{getattr(subject.goal, cap):g}"
        for cap in best.breaks
    )
    if not subject.beats_rival:
        whom = f"Ship none of these. The best, {name}," if subject.sweep else f"Do not ship {name}. It"
        also = f" It also breaks the goal on the test rows: {broken}." if broken else ""
        return f"{whom} scores {f1}, and on the development rows is no better than {rival}.{also}"
    scores = f"The best choice, {name}, scores {f1}" if subject.sweep else f"{name.capitalize()} scores {f1}"
    if broken:
        return f"{scores}, but it breaks the goal on the test rows: {broken}."
    if gain.significant and gain.delta_f1 > 0:
        proviso = ", if you can accept the misses below" if (test.recall or 0) < LOW_RECALL else ""
        return f"{'Keep' if kept else 'Ship'} {name}{proviso}: it scores {f1}, ahead of {rival}."
    return f"{scores}, but it {'is behind' if gain.significant else 'is not shown to beat'} {rival}."


def _mistakes(test: Score, act_share: float) -> str:
    wrong, met = (test.fpr or 0) * (1 - act_share), (test.recall or 0) * act_share
    return (
        f"Out of 100 events it interrupts {_per_hundred(met + wrong)} times, {_per_hundred(wrong)} of them wrongly. "
        f"It misses {_per_hundred(act_share - met)} of the {_per_hundred(act_share)} events that need it to speak."
    )


def _misses(best: Detail) -> str:
    """Which kinds of event it misses: by category, or by example if there is only one category."""
    needs = {name: part for name, part in best.score.by_category.items() if part.tp + part.fn}
    missed = sorted((name for name in needs if needs[name].fn), key=lambda name: (-needs[name].fn, needs[name].tp))
    if missed and len(needs) > 1:
        kinds = [f"{name} ({needs[name].fn:,} of {needs[name].tp + needs[name].fn:,})" for name in missed]
        return f"Its misses on the test rows, by category: {some(kinds)}."
    if best.errors is None:
        return "The rows have no categories. To see which events it misses, give `ise report` its --data."
    texts = [one.row.scenario for one in best.errors.shown if one.row.act][:QUOTED_MISSES]
    quoted = " and ".join(f"“{shortened(text, QUOTE_WIDTH)}”" for text in texts)
    return quoted and f"It misses events such as {quoted}"


def _per_hundred(share: float) -> str:
    count = 100 * share
    return f"{count:.0f}" if count >= 1 or count < 1e-9 else f"{count:.1g}"


def _cost(each: PerDecision) -> str:
    if not each.calls:
        return "1,000 decisions take no call, and cost nothing."
    calls, tokens = f"{1000 * each.calls:,.0f} calls", round(each.input_tokens + each.output_tokens) * 1000
    if each.cost:
        return f"1,000 decisions take {calls} and cost {dollars(1000 * each.cost)}."
    why = "Give `--price` to see that in dollars." if each.cost is None else "The model makes no charge."
    return f"1,000 decisions take {calls} and about {tokens:,} tokens. {why}"


def _gains(subject: Subject) -> str:
    stored = subject.details[0].stored
    rivals = [one for one in subject.baselines if stored.calls_model or one.name != "tfidf"]
    gains = {_IN_WORDS[one.name]: reversed_gain(one.versus) for one in rivals if one.versus}
    single, note = not (subject.sweep or stored.kept), ""
    if single and "calibrated" in stored.programs:
        start = "the starting prompt with no screen" if stored.screen else "the starting prompt"
        gains[start] = stored.gains["calibrated"]
    elif single and stored.optimiser != "none":
        note = " The search found nothing better, so the starting prompt was kept."
    if not all(gain.significant for gain in gains.values()):
        note = f" Where the interval includes zero, no gain is shown.{note}"
    return f"ΔF1 {'; '.join(f'over {rival}: {difference(gain)}' for rival, gain in gains.items())}.{note}"


def _threshold(subject: Subject) -> str:
    best, goal = subject.details[0], f", under {subject.goal}" if subject.goal else ""
    low, high, test = f"{min(best.thresholds):.3f}", f"{max(best.thresholds):.3f}", best.score
    at_least = low if low == high else f"{low} to {high}, by fold"
    text = (
        f"It acts when its probability of ACT is at least {at_least}{goal}. "
        f"On the test rows that gives recall {figure(test.recall)} and FPR {figure(test.fpr)}."
    )
    if test.screened is not None:
        text += f" The screen settles {test.screened:.0%} of events with no call."
    if test.deliberated is not None:
        text += f" It deliberates on {test.deliberated:.0%} of events."
    return text


def _other_cells(subject: Subject, sweep: SweepResult) -> Iterator[str]:
    best, *others = subject.ranked
    cost = cost_measure(subject.ranked)
    cheaper = [one for one in others if cost(one) < cost(best) and {*one.breaks} <= {*best.breaks}]
    if cheaper and subject.beats_rival:
        pick = max(cheaper, key=lambda one: (one.name == sweep.cheapest_tied, one.f1))
        share = f"{cost(pick) / cost(best):.0%} of the {'cost' if priced(subject.ranked) else 'tokens'}"
        yield f"{pick.name} scores F1 {figure(pick.f1)} for {share}, {_closeness(pick, subject, sweep)}."
    if close := sum(one.tied for one in others):
        yield f"These rows cannot tell the best from {plural(close, 'other cell')}."
    if ahead := [one.name for one in others if not one.tied and one.versus and one.versus.delta_f1 > 0]:
        yield f"The best is behind {ahead[0]} on the test rows."
    if sweep.nested_f1 is not None:
        yield f"Picking a winner can flatter it: picking afresh inside each fold scores F1 {figure(sweep.nested_f1)}."


def _closeness(cheaper: Standing, subject: Subject, sweep: SweepResult) -> str:
    within = f"within {sweep.margin:g} F1 of the best"
    if cheaper.name == sweep.cheapest_tied:
        flaw = "it breaks the goal" if cheaper.breaks else "on the development rows it is no better than a baseline"
        return f"and is shown to be {within}" if "cheapest" in subject.remarks(cheaper) else f"but {flaw}"
    if cheaper.versus and cheaper.versus.interval[1] < -sweep.margin:
        return f"which is shown not to be {within}"
    return f"but the rows are too few to tell whether it is {within}"


def _findings(subject: Subject) -> Iterator[str]:
    """A line for each claim and verdict. It names the models and seeds only where they disagree."""
    for results in zip(*(findings.comparisons for findings in subject.findings), strict=True):
        runs: dict[str, list[str]] = {}
        for one, findings in zip(results, subject.findings, strict=True):
            verdict = VERDICTS[one.all_rows.verdict] if one.all_rows else "not tested"
            runs.setdefault(verdict, []).append(f"{findings.model} (seed {', '.join(map(str, findings.seeds))})")
        for verdict, names in runs.items():
            where = f" on {some(names)}" if len(runs) > 1 else ""
            yield f"{verdict.capitalize()}{where}: {_claim(results[0].claim, verdict)}."


def _claim(claim: Comparison, verdict: str) -> str:
    relation = {"held": "is better than", "refuted": "is worse than"}.get(verdict, "against")
    found = f"{claim.better} {relation} {claim.than}" + (f" on {claim.category} rows" if claim.category else "")
    title = f"“{claim.title}”" if claim.title else f"for {claim.better}"
    return f"the claim {title} (untuned, {found})"


def _next_step(subject: Subject, gain: Gain) -> str:
    best, goal = subject.details[0], subject.goal
    assert subject.rival is not None
    if not subject.beats_rival or subject.behind_rival:
        if subject.rival.name == "always-act":
            return "Next, try more labels, a stronger model, or a goal such as `--max-fpr 0.1`."
        return "Next, try a stronger model, or do without one by compiling with `--screen --max-mean-calls 0`."
    safer = bool(subject.ranked[0].breaks and not goal.bounded)
    if best.path is None:
        stored = best.stored
        flags = f"--optimiser {stored.optimiser}{' --screen' if stored.screen else ''}"
        flags += " --confidence 0.9" if safer else ""
        return f"Next, make its program: run `ise compile {stored.variant} {flags}` with the sweep's options."
    path = shlex.quote(str(best.path))
    if safer:
        return (
            "This goal aims at the cap itself. Next, label more rows, or leave room for chance with "
            f"`ise threshold {path} --confidence 0.9 --out NEW.json`."
        )
    if subject.ranked[0].breaks:
        return f"Next, label more rows, or give `ise threshold {path}` a stricter goal."
    if not gain.significant:
        return f"Next, label more rows to settle that. To try it now, run `ise decide {path} SCENARIO`."
    return f"Next, try it with `ise decide {path} SCENARIO`, and ship it with `ise serve` or `ise export`."
