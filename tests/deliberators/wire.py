"""Read what a simulated server was sent."""

from tests.simulated.server import text_of

SCENARIO = "The zeppelin leaves at nine, and no alarm is set."


def whole(request):
    return "\n".join(text_of(message) for message in request["messages"])


def last(request):
    return text_of(request["messages"][-1])


def asked_for(request):
    return request["response_format"]["json_schema"]["schema"]["properties"]
