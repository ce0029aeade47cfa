"""A user's taste in the log: rate an event, and list or clear what the ratings have quietened."""

import time

import sqlalchemy as sql

from ise_dspy.data.log_tables import DECISIONS, IS_TASTE
from ise_dspy.data.tables import quoted
from ise_dspy.errors import UnknownDecisionError
from ise_dspy.serving.history import read_background, read_ratings
from ise_dspy.serving.kinds import Kind, quiet_kinds
from ise_dspy.serving.log import Log
from ise_dspy.serving.messages import Cleared, QuietKind
from ise_dspy.serving.record import as_datetime
from ise_dspy.serving.similarity import Similarity

_column = DECISIONS.c


async def list_kinds(log: Log, similarity: Similarity, user: str) -> list[QuietKind]:
    return [
        QuietKind(kind.dismissals[0].id, kind.dismissals[0].text, len(kind.dismissals), as_datetime(kind.until))
        for kind in await _quiet_kinds(log, similarity, user)
    ]


async def clear(log: Log, similarity: Similarity, user: str, id: str | None) -> Cleared:
    """One kind's ratings, or all of a user's, no longer count towards taste. They remain as labels."""
    clearing = DECISIONS.update().where(_column.user == user, IS_TASTE).values(taste=None)
    if id is not None:
        kinds = [[one.id for one in kind.dismissals] for kind in await _quiet_kinds(log, similarity, user)]
        if not (ids := next((ids for ids in kinds if id in ids), None)):
            raise UnknownDecisionError(f"This user has quietened no kind {quoted(id)}. List their taste for its id.")
        clearing = clearing.where(_column.id.in_(ids))
    return Cleared(await log.write(lambda connection: connection.execute(clearing).rowcount))


async def _quiet_kinds(log: Log, similarity: Similarity, user: str) -> list[Kind]:
    now = time.time()
    ratings = await log.read(read_ratings, user, now) if user else []
    return await quiet_kinds(ratings, similarity, await log.read(read_background, user), now)


def rate(connection: sql.Connection, id: str, label: str, now: float) -> bool:
    """Whether there was such a decision. Agreeing with the program's own ABSTAIN is no dismissal."""
    counts = True if label == "ACT" else sql.case((_column.told.is_not(None) | _column.held.is_not(None), True))
    rating = DECISIONS.update().where(_column.id == id).values(label=label, label_time=now, taste=counts)
    return bool(connection.execute(rating).rowcount)
