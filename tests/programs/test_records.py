"""A scenario renders alike from every way in, and one of another shape is refused."""

import json

import pytest

import ise_dspy as ise
from tests.simulated.server import text_of

RECORDS = [{"scenario": {"App": "Mail", "Event": f"Event {n}"}, "label": n % 2} for n in range(20)]


def test_a_record_reads_alike_as_json_text_and_a_wrong_shape_is_refused_by_name(serve):
    server = serve()
    program = ise.compile("direct", RECORDS, optimiser="none", cache=False, **server.options)
    record = {"event": " Rain\r\nsoon ", "APP": "Weather", "secret": "x"}
    for scenario in (record, json.dumps(record), "App: Weather\nEvent: Rain\nsoon"):
        program.decide(scenario)
    (sent,) = {text_of(request["messages"][-1]) for request in server.requests[-3:]}
    assert "App: Weather\nEvent: Rain\nsoon" in sent and "secret" not in sent

    program.decide({"Event": "A field may be left out."})
    with pytest.raises(ise.InputError, match="the field 'Evnet' and lacks 'Event'"):
        program.decide({"App": "Mail", "Evnet": "Rain"})
    with pytest.raises(ise.InputError, match=r"plain text. Give its fields: App, Event"):
        program.decide("Rain")
    with pytest.raises(ise.InputError, match="row 1 of data is not one"):
        ise.evaluate(program, [{"scenario": "Rain", "label": 1}])


def test_a_program_that_was_compiled_on_both_takes_both(serve):
    program = ise.compile("direct", [*RECORDS, {"scenario": "Snow", "label": 1}], optimiser="none", **serve().options)
    assert {program.decide("Rain").decision, program.decide({"Event": "Rain"}).decision} <= {"ACT", "ABSTAIN"}
