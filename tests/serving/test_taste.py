"""What a user's feedback does to that user's next events."""

import json

import pytest

import ise_dspy as ise
from ise_dspy.data.log_tables import DAY

WATER = [
    "Reminder: drink a glass of water",
    "Reminder: you have had little water today",
    "Reminder: stay hydrated and refill your bottle",
    "Reminder: time for a sip of water",
]
OTHERS = [
    "Flight 22 now leaves from gate 9",
    "Reminder: the rent is due on Friday",
    "Flight prices to Oslo have fallen",
]


@pytest.fixture
def served(direct):
    return direct(repeat_window=0)


def rate(served, texts, label="ABSTAIN", user="ada"):
    for text in texts:
        served.feedback(served.decide(text, user=user).id, label)


def held(served, *texts, user="ada"):
    return [served.decide(text, user=user).held for text in texts]


def test_three_dismissals_quieten_a_kind_for_that_user_alone(served, direct):
    rate(served, WATER[:2])
    assert held(served, WATER[3]) == [None]
    rate(served, WATER[2:3])
    verdict = direct(repeat_window=0).decide(WATER[3], user="ada")
    assert (verdict.decision, verdict.held, verdict.held_until, verdict.probability) == ("ABSTAIN", "taste", None, 0.95)
    assert "dismissed 3 events of this kind" in verdict.rationale and served.pending("ada") == []
    assert held(served, *OTHERS) + held(served, WATER[3], user="bao") == [None] * 4
    assert held(served, "Smoke is coming from the water cooler: do not drink the water") == [None]


@pytest.mark.parametrize(
    ("encoder", "nudge", "reworded"),
    [(None, WATER[0], WATER[3]), ("none", WATER[0], WATER[3]), (None, "提醒：该喝水了", "提醒你多喝水")],
)
def test_five_dismissals_of_one_nudge_and_the_sixth_is_not_told(direct, encoder, nudge, reworded):
    served = direct(encoder=encoder)
    rate(served, [nudge] * 5)
    assert held(served, nudge, reworded, OTHERS[0]) == ["taste", "taste", None]


def test_unrelated_dismissals_and_agreeing_with_silence_quieten_nothing(served):
    rate(served, [WATER[0], OTHERS[0], "Reminder: Mum's birthday is in May", *["Drink a glass of water"] * 3])
    assert held(served, WATER[0], OTHERS[0]) == [None, None]


def test_many_dismissals_of_assorted_reminders_quieten_no_new_kind(served):
    def reminders(*chores):
        return [f"Reminder: it is time to {chore} today" for chore in chores]

    chores = "water the plants", "pay the rent", "call your mother", "walk the dog", "charge the phone", "buy bread"
    rate(served, reminders(*chores, "stretch your legs", "practise Spanish"))
    assert held(served, *reminders("take your insulin", "renew your passport", "collect the children")) == [None] * 3


def test_an_unrelated_dismissal_is_not_the_third_of_a_kind(served):
    bill = "Reminder: your electricity bill is due tomorrow."
    rate(served, [bill, bill, "Reminder: your phone battery is low."])
    assert held(served, bill, "Reminder: your water bill is due on Friday.") == [None, None]


@pytest.mark.parametrize("encoder", [None, "none"])
def test_a_kind_that_was_once_welcome_can_be_quietened(direct, encoder):
    served = direct(encoder=encoder, repeat_window=0)
    goods = "books", "shoes", "paint", "tea", "seeds", "toys", "lamps", "socks"
    parcels = [f"Reminder: your parcel of {one} has been delivered to the front door." for one in goods]
    rate(served, parcels[:4], "ACT")
    rate(served, parcels[4:7])
    assert held(served, parcels[7], OTHERS[0]) == ["taste", None]


def test_boilerplate_that_every_event_carries_is_no_kind(served):
    def record(event):
        return {
            "profile": "Ada, 34, an architect in Leeds who cycles to work and prefers short messages",
            "event": event,
        }

    for routine in ("The backup finished", "The blinds closed", "A newsletter arrived"):
        served.decide(record(routine), user="ada")
    rate(served, map(record, WATER[:3]))
    assert held(served, *map(record, [WATER[3], *OTHERS])) == ["taste", None, None, None]


def test_a_welcome_undoes_it_and_so_does_time(served, clock):
    for user in ("ada", "bao"):
        rate(served, WATER[:3], user=user)
    clock.now += 60
    rate(served, OTHERS[:1], "ACT")
    assert held(served, WATER[3]) == ["taste"]
    rate(served, WATER[3:], "ACT")
    assert held(served, *WATER) == [None] * 4
    clock.now += 14 * DAY
    assert held(served, WATER[3], user="bao") == ["taste"]
    clock.now += 7 * DAY
    assert held(served, WATER[3], user="bao") == [None]


def test_a_team_lists_and_clears_it_and_pruning_removes_it(served, log, ise_cli):
    rate(served, [*WATER[:3], *OTHERS[:1] * 3])
    flights, water = served.taste("ada")
    assert (flights.example, water.example, water.dismissals, served.taste("bao")) == (OTHERS[0], WATER[2], 3, [])
    assert WATER[2] in ise_cli("taste", log, "--user", "ada").stdout
    with pytest.raises(ise.InputError, match="no kind"):
        served.clear_taste("bao", water.id)

    assert served.clear_taste("ada", water.id) == 3
    assert held(served, WATER[3], OTHERS[0]) == [None, "taste"] and ise.monitor(log).feedback == 6
    assert json.loads(ise_cli("taste", log, "--user", "ada", "--clear", "all", "--json").stdout) == {"cleared": 3}
    rate(served, WATER[:3])
    ise.prune(log, user="ada")
    assert held(served, WATER[3], OTHERS[0]) == [None, None]
