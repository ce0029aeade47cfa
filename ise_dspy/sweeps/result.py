"""What a sweep found."""

from ise_dspy.models.meter import Usage
from ise_dspy.sweeps.findings import Findings, findings_of
from ise_dspy.sweeps.folder import Folder
from ise_dspy.sweeps.standings import Standings, standings_of


class SweepResult(Standings):
    """What `ise sweep --json` prints."""

    findings: list[Findings]
    usage: Usage


def result_of(folder: Folder, usage: Usage | None = None) -> SweepResult:
    """From the cells that have finished so far."""
    return SweepResult(**dict(standings_of(folder)), findings=findings_of(folder), usage=usage or Usage())
