"""A recipe's comparisons, tested on the untuned programs' own decisions, with no readout and no threshold."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Literal

from pydantic import BaseModel

from ise_dspy.deliberators.variants import VARIANTS
from ise_dspy.deliberators.variants.reflection import Reflexion, SelfRefine
from ise_dspy.evaluation.metrics import f1_of, gain, mcnemar, mcnemar_by_category
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.optimise.estimate import BYTES_PER_TOKEN
from ise_dspy.stats.intervals import Gain
from ise_dspy.stats.significance import LEVEL, McNemar, holm
from ise_dspy.sweeps.folder import Entry, Folder
from ise_dspy.sweeps.recipe import Comparison

Untuned = Mapping[str, Sequence[Outcome]]


class Contrast(BaseModel):
    """`better` against `than`. `p_holm` is the p of the claim's test, corrected across the recipe's comparisons."""

    rows: int
    f1: tuple[float, float]
    gain: Gain
    mcnemar: McNemar
    by_category: dict[str, McNemar]
    p_holm: float = 1.0
    verdict: Literal["consistent", "inconsistent", "undecided"] = "undecided"


class Finding(BaseModel):
    """`answered` leaves out the rows on which either variant gave a bad reply. Both are `None` without rows."""

    claim: Comparison
    all_rows: Contrast | None = None
    answered: Contrast | None = None
    remark: str = ""


class Flips(BaseModel):
    """How a variant's last verdict differs from its first draft. `lost_abstains` is part of `right_to_wrong`."""

    variant: str
    rows: int
    right_to_wrong: int
    lost_abstains: int
    wrong_to_right: int


class Findings(BaseModel):
    """On one model. Seeds share an entry when their decisions are the same, as they are at temperature 0."""

    model: str
    seeds: list[int]
    comparisons: list[Finding]
    flips: list[Flips]


def findings_of(folder: Folder) -> list[Findings]:
    manifest = folder.manifest()
    compared = {name for claim in manifest.comparisons for name in (claim.better, claim.than)}
    runs: defaultdict[tuple[str, int], dict[str, Entry]] = defaultdict(dict)
    for entry in manifest.cells:
        if entry.status == "done" and entry.calls_model and (entry.variant in compared or _drafts(entry.variant)):
            runs[entry.model, entry.seed].setdefault(entry.variant, entry)

    found: list[Findings] = []
    for (model, seed), entries in runs.items():
        untuned = {name: folder.outcomes(entry, "untuned", traces=_drafts(name)) for name, entry in entries.items()}
        comparisons = compare(manifest.comparisons, untuned)
        flips = [flips_in(name, outcomes) for name, outcomes in untuned.items() if _drafts(name)]
        same = [one for one in found if (one.model, one.comparisons, one.flips) == (model, comparisons, flips)]
        if same:
            same[0].seeds.append(seed)
        else:
            found.append(Findings(model=model, seeds=[seed], comparisons=comparisons, flips=flips))
    return found


def compare(claims: Sequence[Comparison], untuned: Untuned) -> list[Finding]:
    findings = [_finding(claim, untuned) for claim in claims]
    _judge([(one.claim, one.all_rows) for one in findings if one.all_rows])
    _judge([(one.claim, one.answered) for one in findings if one.answered])
    return findings


def flips_in(variant: str, outcomes: Sequence[Outcome]) -> Flips:
    verdicts = [(one.row.label, one.trace[0]["said"]["decision"], one.decision) for one in outcomes if one.decision]
    lost = [label for label, draft, last in verdicts if draft == label != last]
    return Flips(
        variant=variant,
        rows=len(verdicts),
        right_to_wrong=len(lost),
        lost_abstains=lost.count("ABSTAIN"),
        wrong_to_right=sum(draft != label == last for label, draft, last in verdicts),
    )


def _finding(claim: Comparison, untuned: Untuned) -> Finding:
    if missing := [name for name in (claim.better, claim.than) if name not in untuned]:
        return Finding(claim=claim, remark=f"Not tested: this sweep has no finished cell of {missing[0]}.")
    ours, theirs = (list(_within(untuned[name], claim.category)) for name in (claim.better, claim.than))
    if not ours:
        return Finding(claim=claim, remark=f"Not tested: no test row has the category {claim.category!r}.")
    bad = {outcome.row.id for outcome in ours + theirs if outcome.decision is None}
    answered = [[outcome for outcome in side if outcome.row.id not in bad] for side in (ours, theirs)]
    tokens = median(len(outcome.row.scenario.encode()) for outcome in ours) / BYTES_PER_TOKEN
    short = (
        f"These scenarios are too short to test the bottleneck: about {tokens:,.0f} tokens, where the claim needs "
        f"{claim.needs_tokens:,}. Little is lost when so short a scenario is summed up."
    )
    all_rows = _contrast(ours, theirs)
    finding = Finding(claim=claim, all_rows=all_rows, remark=short if tokens < claim.needs_tokens else "")
    if answered[0]:
        finding.answered = _contrast(*answered) if bad else all_rows.model_copy()
    return finding


def _contrast(ours: Sequence[Outcome], theirs: Sequence[Outcome]) -> Contrast:
    return Contrast(
        rows=len(ours),
        f1=(f1_of(ours), f1_of(theirs)),
        gain=gain(ours, theirs),
        mcnemar=mcnemar(ours, theirs),
        by_category=mcnemar_by_category(ours, theirs),
    )


def _judge(family: Sequence[tuple[Comparison, Contrast]]) -> None:
    tests = [
        (one.mcnemar.p_value, one.mcnemar.wins - one.mcnemar.losses)
        if claim.test == "mcnemar"
        else (one.gain.p_value, one.gain.delta_f1)
        for claim, one in family
    ]
    for (_, one), (_, lead), p_holm in zip(family, tests, holm([p_value for p_value, _ in tests]), strict=True):
        one.p_holm = p_holm
        if p_holm <= LEVEL:
            one.verdict = "consistent" if lead > 0 else "inconsistent"


def _within(outcomes: Sequence[Outcome], category: str | None) -> Iterator[Outcome]:
    return (one for one in outcomes if category is None or (one.row.category or "").casefold() == category.casefold())


def _drafts(variant: str) -> bool:
    """Whether its first call is a draft verdict, which later calls may overturn."""
    return VARIANTS.get(variant) in (SelfRefine, Reflexion)
