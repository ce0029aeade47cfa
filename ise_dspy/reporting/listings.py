"""Show the variants, or a data set's profile, in a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from ise_dspy.data.profile import Counts, Profile
from ise_dspy.reporting.console import say, show_notes, show_table

MAX_CATEGORIES = 30
MAIN_VARIANTS = ("direct", "ise-internalized", "ise-full")


def show_variants(variants: Sequence[Mapping[str, Any]]) -> None:
    def calls(variant: Mapping[str, Any]) -> str:
        return " to ".join(map(str, sorted({variant["min_calls"], variant["max_calls"]})))

    rows = {one["name"]: [one["name"], calls(one), ", ".join(one["exports"]), one["summary"]] for one in variants}
    main = [rows.pop(name) for name in MAIN_VARIANTS]
    show_table(["Start with", "Calls", "Exports", "What it does"], main, words=4)
    say()
    show_table(["Ablations and others", "Calls", "Exports", "What it does"], rows.values(), words=4)


def show_profile(profile: Profile) -> None:
    say(f"{profile.name}: {profile.rows:,} rows in {profile.groups:,} groups, {profile.act_share:.1%} ACT", "bold")
    _show_counts("Split", profile.by_split)
    commonest = sorted(profile.categories, key=lambda name: -profile.categories[name])
    _show_counts("Category", {name: profile.by_category[name] for name in commonest[:MAX_CATEGORIES]})
    if len(commonest) > MAX_CATEGORIES:
        say(f"And {len(commonest) - MAX_CATEGORIES:,} more categories; --json lists them all.")
    say()
    for unit, lengths in (("Words", profile.words), ("Characters", profile.characters)):
        say(f"{unit} in a scenario: {lengths.min:,} to {lengths.max:,}, with a median of {lengths.median:,.0f}.")
    if profile.label_sources:
        say(f"Labels by source: {', '.join(f'{source} {count:,}' for source, count in profile.label_sources.items())}.")
    if profile.record_fields:
        say(f"A scenario is a record of: {', '.join(profile.record_fields)}.")
    say(
        f"Duplicates: {profile.duplicates:,}. Texts with conflicting labels: {profile.conflicting_labels:,}. "
        f"Texts shared between splits: {profile.shared_between_splits:,}. Worked rows: {profile.worked:,}."
    )
    show_notes(profile.warnings, profile.notices)


def _show_counts(title: str, parts: Mapping[str, Counts]) -> None:
    if parts:
        say()
        rows = [[name, f"{one.act + one.abstain:,}", f"{one.act:,}", f"{one.abstain:,}"] for name, one in parts.items()]
        show_table([title, "Rows", "ACT", "ABSTAIN"], rows)
