"""Requests shaped like a deliberator's, and ways to make many at once."""

import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from dspy.clients.requests import build_request

from ise_dspy.errors import IseError
from ise_dspy.models.connect import connect
from ise_dspy.models.meter import Meter
from ise_dspy.models.options import LimitOptions

VERDICT = '{"decision": "ACT",  "probability": 0.90}'
SCHEMA = {
    "type": "object",
    "properties": {
        "notes": {"type": "array", "items": {"type": "string", "minLength": 1, "maxLength": 80}, "minItems": 2},
        "decision": {"type": "string", "enum": ["ACT", "ABSTAIN"]},
        "probability": {"type": "number", "minimum": 0, "maximum": 1},
    },
    "required": ["notes", "decision", "probability"],
    "additionalProperties": False,
}


def verdict(body):
    return VERDICT


def echo(body):
    return body["messages"][-1]["content"]


def decide(model, scenario="Rain is due.", schema=SCHEMA, needs_logprobs=False, **generation):
    request = build_request(model, f"Reply in JSON. {scenario}", generation)
    form = {"type": "json_schema", "name": "reply", "schema": schema, "strict": True}
    return model(
        replace(request, config=replace(request.config, response_format=form, logprobs=5)),
        needs_logprobs=needs_logprobs,
    )


def metered(server, name="openai/sim", *, limits=None, seed=0, **options):
    meter = Meter(LimitOptions(**(limits or {})))
    return connect(name, api_base=server.url, **options).bound(meter, seed), meter


def in_threads(call, items, threads=16):
    """Each call's result, or the error of ours that it raised."""

    def outcome(item):
        try:
            return call(item)
        except IseError as error:
            return error

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(outcome, items))


def rows(count):
    return [f"row {index}" for index in range(count)]


def deaf_socket():
    """A port that is ours, and refuses connections."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    return holder
