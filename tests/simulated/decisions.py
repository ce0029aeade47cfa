"""A server for decision models, which takes and gives what DSPy's client for `POST /v1/systemone` writes and reads."""

import json

from tests.simulated.judge import Judge
from tests.simulated.server import Fault, Server, count_tokens

VERDICT = {"decision": {"type": "string", "enum": ["ACT", "ABSTAIN"]}, "probability": {"type": "number"}}
FORMAT = {"type": "json_schema", "json_schema": {"schema": {"type": "object", "properties": VERDICT}}}


def judged(state, question):
    """The simulated judge's probability of ACT, with the question as its prompt."""
    inputs = "\n".join(f"<{name}>\n{value}\n</{name}>" for name, value in state.items())
    messages = [{"role": "system", "content": question}, {"role": "user", "content": inputs}]
    return json.loads(Judge()({"messages": messages, "response_format": FORMAT}).text)["probability"]


class DecisionServer(Server):
    """`probability(state, question)` answers each yes/no question."""

    path = "/v1/systemone"

    def __init__(self, probability=judged, **settings):
        super().__init__(lambda body: "", **settings)
        self.probability = probability

    def _completion(self, index, body, reply):
        questions = body.get("questions")
        if body.keys() != {"model", "state", "questions"} or {one["type"] for one in questions.values()} != {"noul"}:
            return Fault(422, {"detail": [{"type": "value_error", "loc": ["body"], "msg": "Not a valid request"}]})
        answers = {
            name: {"type": "noul", "noul": self.probability(body["state"], question["instructions"])}
            for name, question in questions.items()
        }
        tokens = count_tokens(json.dumps(body))
        with self._lock:
            self.input_tokens += tokens
        return {"model": "jev-1.13.0", "answers": answers, "usage": {"input_tokens": tokens, "output_tokens": 8}}
