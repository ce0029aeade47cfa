"""The few plain sentences that the page and the terminal both lead with."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ise_dspy.fitting.goal import CAPS
from ise_dspy.optimise.stored import Stored
from ise_dspy.reporting.figures import RATES, difference, dollars, figure, verdict_on
from ise_dspy.reporting.subjects import Subject
from ise_dspy.stats.intervals import Gain
from ise_dspy.stats.score import PerDecision, Score
from ise_dspy.stats.significance import reversed_gain
from ise_dspy.sweeps.result import SweepResult
from ise_dspy.sweeps.standings import cost_measure, priced

_IN_WORDS = {"always-act": "always acting", "tfidf": "the text alone (tfidf)"}


@dataclass(frozen=True)
class Advice:
    """What to ship, and then a sentence or two on each topic. Commands stand between backticks."""

    headline: str
    topics: dict[str, str]

    @property
    def sentences(self) -> list[str]:
        return [self.headline, *self.topics.values()]


def advice_on(subject: Subject) -> Advice:
    if not (subject.rival and subject.rival.versus):
        return Advice("No cell has finished, so there is nothing to recommend.", {})
    best, sweep, always = subject.details[0], subject.sweep, subject.baselines[0].test
    gain, rival = reversed_gain(subject.rival.versus), _IN_WORDS[subject.rival.name]
    assert always is not None
    topics = {
        "Mistakes": _mistakes(best.score, needs=always.precision),
        "Cost": _cost(best.score.per_decision),
        "Without a model": _without_a_model(best.stored, gain, rival),
        "What it adds": "" if sweep else _tuning(best.stored),
        "Threshold": _threshold(subject),
        "Other cells": " ".join(_other_cells(subject, sweep)) if sweep else "",
        "Findings": _findings(subject),
        "What to do": _next(subject, gain),
    }
    return Advice(_headline(subject, gain, rival), {topic: text for topic, text in topics.items() if text})


def _headline(subject: Subject, gain: Gain, rival: str) -> str:
    best, test = subject.ranked[0], subject.details[0].score
    name, f1 = best.name if subject.sweep else "this program", f"F1 {figure(test.f1, test.intervals['f1'])}"
    broken = " and ".join(
        f"{RATES[CAPS[cap]]} is {figure(getattr(test, CAPS[cap]))}, against --{cap.replace('_', '-')} "
        f"{getattr(subject.goal, cap):g}"
        for cap in best.breaks
    )
    if not subject.beats_rival:
        whom = f"Ship none of these. The best, {name}," if subject.sweep else "Do not ship this program. It"
        also = f" It also breaks the goal on the test rows: {broken}." if broken else ""
        return f"{whom} scores {f1}, and on the development rows is no better than {rival}.{also}"
    scores = f"The best choice, {name}, scores {f1}" if subject.sweep else f"This program scores {f1}"
    if broken:
        return f"{scores}, but it breaks the goal on the test rows: {broken}."
    if gain.significant and gain.delta_f1 > 0:
        return f"Ship {name}: it scores {f1}, ahead of {rival}."
    return f"{scores}, but it {'is behind' if gain.significant else 'is not shown to beat'} {rival}."


def _mistakes(test: Score, needs: float) -> str:
    """`needs` is the share of events that call for an ACT."""
    wrong, met = (test.fpr or 0) * (1 - needs), (test.recall or 0) * needs
    return (
        f"Out of 100 events it interrupts {_per_hundred(met + wrong)} times, {_per_hundred(wrong)} of them wrongly. "
        f"It misses {_per_hundred(needs - met)} of the {_per_hundred(needs)} events that need it to speak."
    )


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


def _without_a_model(stored: Stored, gain: Gain, rival: str) -> str:
    stands = "is not shown to beat" if not gain.significant else "beats" if gain.delta_f1 > 0 else "is behind"
    plainly = f"It {stands} doing without a model." if stored.calls_model else "It uses no model."
    over_acting = stored.gains.get("always-act")
    if over_acting and over_acting.significant and over_acting.delta_f1 > 0 and rival != _IN_WORDS["always-act"]:
        plainly = f"It beats always acting, by ΔF1 {difference(over_acting)}. {plainly}"
    return f"{plainly} {verdict_on(gain, rival)}"


def _tuning(stored: Stored) -> str:
    if "calibrated" not in stored.programs:
        return "The search found nothing better, so the starting prompt was kept." * (stored.optimiser != "none")
    return verdict_on(stored.gains["calibrated"], f"the starting prompt{' with no screen' * stored.screen}")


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
    if cheapest := next((one for one in others if "cheapest" in subject.remarks(one)), None):
        share = f"{cost(cheapest) / cost(best):.0%} of the {'cost' if priced(subject.ranked) else 'tokens'}"
        yield f"{cheapest.name} is shown to be within {sweep.margin:g} F1 of it, for {share}."
    elif subject.beats_rival and any(cost(one) < cost(best) for one in others):
        yield f"No cheaper cell is shown to be within {sweep.margin:g} F1 of it."
    if close := sum(one.tied for one in others):
        yield f"These rows cannot tell it from {close:,} other cell{'s' * (close != 1)}."
    if ahead := [one.name for one in others if not one.tied and one.versus and one.versus.delta_f1 > 0]:
        yield f"It is behind {ahead[0]} on the test rows."
    if sweep.nested_f1 is not None:
        yield f"Picking a winner flatters it: picking afresh inside each fold scores F1 {figure(sweep.nested_f1)}."


def _findings(subject: Subject) -> str:
    claims = [one for findings in subject.findings for one in findings.comparisons]
    verdicts = Counter(one.all_rows.verdict if one.all_rows else "not tested" for one in claims)
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in sorted(verdicts.items()))
    decided = dict.fromkeys(
        f" {one.claim.title or 'Untuned'}: {one.claim.better} is "
        f"{'better' if one.all_rows.verdict == 'consistent' else 'worse'} than {one.claim.than}."
        for one in claims
        if one.all_rows and one.all_rows.verdict != "undecided"
    )
    return f"The recipe's claims, tested on untuned decisions: {counts}.{''.join([*decided][:3])}" if claims else ""


def _next(subject: Subject, gain: Gain) -> str:
    best, goal = subject.details[0], subject.goal
    assert subject.rival is not None
    if not subject.beats_rival or subject.behind_rival:
        if subject.rival.name == "always-act":
            return "Next, try more labels, a stronger model, or a goal such as `--max-fpr 0.1`."
        return "Next, try a stronger model, or ship the text alone by compiling with `--screen --max-mean-calls 0`."
    safer = bool(subject.ranked[0].breaks and not goal.bounded)
    if best.path is None:
        stored = best.stored
        flags = f"--optimiser {stored.optimiser}{' --screen' * stored.screen}{' --confidence 0.9' * safer}"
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
