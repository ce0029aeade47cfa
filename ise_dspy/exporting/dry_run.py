"""Run a program on scripted replies, and keep the chat-completions requests that it would have sent."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import dspy
from dspy import lm15

from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.stages.adapter import BadReply
from ise_dspy.deliberators.tiers.readout import MissingEvidenceError
from ise_dspy.exporting.target import Target
from ise_dspy.models.replies import answer_only, parse

Body = dict[str, Any]


class DryRun(NamedTuple):
    """`verdict` is `None` after a bad reply, or one that lacks what the readout needs."""

    requests: list[Body]
    verdict: dict[str, Any] | None


def dry_run(module: Deliberator, target: Target, scenario: Any, replies: Sequence[Body]) -> DryRun:
    lm = _Scripted(target, replies)
    try:
        with dspy.context(lm=lm, trace=None, disable_history=True):
            result = module(scenario=scenario)
    except (BadReply, MissingEvidenceError):
        return DryRun(lm.requests, None)
    verdict = {"decision": result.decision, "probability": result.probability}
    if module.calibration and module.calibration.screen:
        verdict |= {"rationale": result.rationale, "decided_by": result.decided_by}
    return DryRun(lm.requests, verdict)


def completion(text: str, *, finish_reason: str = "stop", tokens: Sequence[Body] = ()) -> Body:
    """A server's answer, with no more in it than a deliberator reads."""
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return {"choices": [choice | ({"logprobs": {"content": list(tokens)}} if tokens else {})]}


class _Scripted(dspy.BaseLM):
    """Writes and reads bodies with the code that serves a real server, and sends nothing."""

    def __init__(self, target: Target, replies: Sequence[Body]) -> None:
        super().__init__("scripted", cache=False, **target.sampling)
        self.target, self.replies = target, replies
        self.requests: list[Body] = []
        router = lm15.LMRouter(lm15.RouterConfig(api_keys={"openai-chat": "no-key"}, env={}))
        self.dialect = router.lm(f"openai-chat:{target.profile.name}")

    def __call__(self, request: lm15.Request) -> lm15.Response:
        shaped, _ = self.target.profile.shape(request, set())
        body = json.loads(self.dialect.build_request(shaped, stream=False).body)
        if self.target.name is None:
            del body["model"]
        reply = self.replies[len(self.requests)]
        self.requests.append(body)
        return answer_only(parse(self.dialect, shaped, reply), request)
