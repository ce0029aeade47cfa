"""What providers answer when something is wrong, and the kind of fault that each answer is.

Each source gives the status and the code or shape. Where it gives no sentence, the sentence is ours. Answers under
`UNSOURCED` are shapes that we expect and found no page for. None was recorded from a live provider.
"""

from typing import Any, NamedTuple

from ise_dspy.models.faults import Kind


class Answer(NamedTuple):
    provider: str
    source: str
    kind: Kind | None  # `None` is a reply.
    status: int
    body: Any


def error(message, code=None, **more):
    return {"error": {"message": message, "code": code, **more}}


def chat(ending, content='{"decision": "ACT", "probability": 0.9}', message=(), **more):
    return {"choices": [{"message": {"content": content, **dict(message)}, "finish_reason": ending, **more}]}


def claude(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


def google(status, message, *details):
    return {"error": {"status": status, "message": message, "details": list(details)}}


def candidate(ending):
    return {"candidates": [{"content": {"parts": [{"text": '{"decision": "A'}]}, "finishReason": ending}]}


UNSOURCED = "unsourced"
FLAGGED = {"reasons": ["harassment"], "flagged_input": "my credit balance is over the context length"}
UNFILTERED = {"error": {"code": "content_filter_error", "message": "The contents are not filtered"}}
VLLM_LONG = (
    "This model's maximum context length is 16384 tokens. However, you requested 122946 tokens "
    "(112946 in the messages, 10000 in the completion)."
)

_BY_SOURCE = {
    ("openai", "https://github.com/continuedev/continue/issues/11717"): [
        (Kind.TOO_LONG, 429, error("Request too large for gpt-4.1 on tokens per min (TPM): Limit 30000")),
    ],
    ("openai", "https://github.com/ThinkInAIXYZ/deepchat/issues/336"): [
        (Kind.REFUSED, 400, error("Unsupported parameter: 'max_tokens' is not supported with this model.")),
    ],
    ("openai", UNSOURCED): [
        (Kind.RESPONSES_ONLY, 404, error("This model is only supported in v1/responses.")),
        (Kind.FILTERED, 200, chat("stop", None, {"refusal": "I cannot help with that."})),
        (Kind.FILTERED, 400, error("Your prompt may violate our usage policy.", "invalid_prompt")),
        (Kind.NO_CREDIT, 429, error("You exceeded your current quota.", "insufficient_quota")),
        (Kind.TRANSIENT, 429, error("Rate limit reached on requests per day (RPD). Please try again in 8.64s.")),
        (Kind.UNAVAILABLE, 403, error("Not supported here.", "unsupported_country_region_territory")),
    ],
    ("azure", "https://docs.litellm.ai/docs/errors/azure/content-filter"): [
        (Kind.FILTERED, 400, error("The response was filtered.", "content_filter")),
        (Kind.FILTERED, 400, error("No.", innererror={"code": "ResponsibleAIPolicyViolation"})),
    ],
    ("azure", "https://www.developersdigest.tech/errors/api/azure-openai/200-finish-reason-content-filter"): [
        (Kind.FILTERED, 200, chat("content_filter", None)),
        (None, 200, chat("stop", content_filter_results=UNFILTERED)),
        (Kind.BAD_KEY, 403, error("Your resource has been temporarily blocked under our content policy.")),
    ],
    ("azure", UNSOURCED): [(Kind.NO_MODEL, 404, error("No such deployment.", "DeploymentNotFound"))],
    ("anthropic", "https://platform.claude.com/docs/api/errors"): [
        (Kind.BAD_KEY, 401, claude("authentication_error", "invalid x-api-key")),
        (Kind.NO_CREDIT, 402, claude("billing_error", "Check your payment details.")),
        (Kind.NO_CREDIT, 400, claude("invalid_request_error", "You have reached your workspace's spend limit.")),
        (Kind.NO_MODEL, 404, claude("not_found_error", "model: claude-9")),
        (Kind.TRANSIENT, 409, claude("conflict_error", "Conflict.")),
    ],
    ("anthropic", "https://platform.claude.com/docs/en/build-with-claude/refusals-and-fallback/troubleshooting"): [
        (
            Kind.FILTERED,
            200,
            {"content": [], "stop_reason": "refusal", "stop_details": {"category": "reasoning_extraction"}},
        ),
    ],
    ("anthropic", UNSOURCED): [
        (Kind.TRANSIENT, 529, claude("overloaded_error", "Overloaded")),
        (Kind.TOO_LONG, 400, claude("invalid_request_error", "prompt is too long: 9 > 8")),
        (Kind.NO_CREDIT, 400, claude("invalid_request_error", "Your credit balance is too low")),
        (Kind.FILTERED, 400, claude("invalid_request_error", "Output blocked by content filtering policy")),
        (Kind.TRANSIENT, 200, {"content": [], "stop_reason": "end_turn"}),
    ],
    ("gemini", "https://ai.google.dev/gemini-api/docs/generate-content/api-errors"): [
        (Kind.NO_CREDIT, 402, google("RESOURCE_EXHAUSTED", "Your prepaid credits are spent.")),
        (Kind.BAD_KEY, 403, google("PERMISSION_DENIED", "Your key lacks permission.")),
        (Kind.UNAVAILABLE, 400, google("FAILED_PRECONDITION", "User location is not supported for the API use.")),
    ],
    ("gemini", UNSOURCED): [
        (Kind.FILTERED, 200, {"promptFeedback": {"blockReason": "OTHER"}}),
        (Kind.FILTERED, 200, candidate("RECITATION")),
        (Kind.CUT_OFF, 200, candidate("MAX_TOKENS")),
        (Kind.OFF_SCHEMA, 200, candidate("MALFORMED_RESPONSE")),
        (Kind.TRANSIENT, 200, candidate("OTHER")),
        (Kind.TRANSIENT, 429, google("RESOURCE_EXHAUSTED", "You exceeded your current quota", {"retryDelay": "0.01s"})),
        (Kind.NO_CREDIT, 429, google("RESOURCE_EXHAUSTED", "quota", {"violations": [{"quotaId": "RequestsPerDay"}]})),
        (Kind.BAD_KEY, 400, google("INVALID_ARGUMENT", "API key not valid.", {"reason": "API_KEY_INVALID"})),
        (Kind.TOO_LONG, 400, [google("INVALID_ARGUMENT", "The input token count (9) exceeds 8")]),
        (Kind.NO_PATH, 404, google("NOT_FOUND", "models/x is not found for API version v1beta")),
    ],
    ("dashscope", "https://alibabacloud.com/help/en/model-studio/developer-reference/error-code"): [
        (Kind.FILTERED, 400, error("Input or output data may contain inappropriate content.", "DataInspectionFailed")),
        (Kind.NO_CREDIT, 400, error("Access denied.", "Arrearage")),
        (Kind.REFUSED, 400, error("This model only support stream mode.", "invalid_parameter_error")),
    ],
    ("dashscope", UNSOURCED): [
        (Kind.TRANSIENT, 429, error("Allocated quota exceeded", "insufficient_quota")),
        (Kind.NO_CREDIT, 429, error("Free allocated quota exceeded", "insufficient_quota")),
        (Kind.TOO_LONG, 400, error("Range of input length should be [1, 30720]")),
        (Kind.FILTERED, 200, {"code": "DataInspectionFailed", "message": "Not allowed."}),
    ],
    ("volcengine", "https://www.volcengine.com/docs/82379/1099476"): [
        (Kind.FILTERED, 400, error("The request could not be processed.", "InputTextRiskDetection")),
        (Kind.TRANSIENT, 400, error("The endpoint is temporarily unavailable.", "InvalidEndpoint.ClosedEndpoint")),
    ],
    ("volcengine", "https://volcengine.com/docs/82379/1299023"): [
        (Kind.NO_CREDIT, 403, error("Your account has an overdue balance.", "AccountOverdueError")),
        (Kind.BAD_KEY, 401, error("The API key is missing or invalid.", "AuthenticationError")),
        (Kind.NO_MODEL, 404, error("No access.", "InvalidEndpointOrModel.NotFound")),
        (Kind.NO_MODEL, 404, error("Activate the model.", "ModelNotOpen")),
    ],
    ("deepseek", "https://api-docs.deepseek.com/quick_start/error_codes"): [
        (Kind.NO_CREDIT, 402, error("Insufficient Balance")),
        (Kind.REFUSED, 422, error("Invalid Parameters")),
        (Kind.TRANSIENT, 503, error("Server Overloaded")),
    ],
    ("deepseek", UNSOURCED): [
        (Kind.TRANSIENT, 200, chat("insufficient_system_resource", '{"decis')),
        (Kind.TRANSIENT, 200, chat("stop", " \n")),
        (Kind.FILTERED, 400, error("Content Exists Risk", "invalid_request_error")),
    ],
    ("groq", "https://github.com/HunorLaczko/ha-groq-cloud-api/issues/27"): [
        (Kind.TOO_LONG, 413, error("Request too large on tokens per minute (TPM)", "rate_limit_exceeded")),
    ],
    ("groq", "https://www.developersdigest.tech/errors/api/groq-api/498-flex-tier-capacity-exceeded"): [
        (Kind.TRANSIENT, 498, error("No capacity.", "capacity_exceeded")),
    ],
    ("groq", "https://console.groq.com/docs/errors"): [(Kind.TOO_LONG, 413, error("Request Entity Too Large"))],
    ("groq", UNSOURCED): [
        (Kind.OFF_SCHEMA, 400, error("Adjust your prompt.", "json_validate_failed", failed_generation="was flagged")),
        (Kind.NO_CREDIT, 429, error("Rate limit reached on tokens per day (TPD). Please try again in 7m12s.")),
    ],
    ("openrouter", "https://openrouter.ai/docs/errors"): [
        (Kind.FILTERED, 403, error("This model requires moderation. Your input was flagged.", 403, metadata=FLAGGED)),
        (Kind.NO_CREDIT, 402, error("Add more credits.", 402)),
        (Kind.TRANSIENT, 408, error("Your request timed out", 408)),
        (Kind.TRANSIENT, 200, error("Your chosen model is down", 502)),
        (Kind.NO_CREDIT, 200, error("Add more credits.", 402)),
    ],
    ("openrouter", UNSOURCED): [
        (Kind.TRANSIENT, 200, chat("error")),
        (Kind.TRANSIENT, 200, chat("stop", "")),
        (Kind.TRANSIENT, 200, chat(None, '{"decis', **error("Provider disconnected", "server_error"))),
        (Kind.FILTERED, 200, chat("error", "", native_finish_reason="PROHIBITED_CONTENT")),
        (Kind.FILTERED, 403, error("Forbidden", 403, metadata=FLAGGED)),
        (Kind.TOO_LONG, 400, error("Provider returned error", 400, metadata={"raw": "prompt is too long"})),
        (Kind.TRANSIENT, 503, error("The moderation service is down", 503)),
    ],
    ("ollama", "https://docs.ollama.com/api/errors.md"): [
        (Kind.NO_MODEL, 404, {"error": "model 'x' not found"}),
        (Kind.TRANSIENT, 500, {"error": "the model failed to generate a response"}),
        (Kind.TRANSIENT, 200, {"error": "an error was encountered while running the model"}),
    ],
    ("ollama", UNSOURCED): [(Kind.UNAVAILABLE, 500, {"error": "model requires more system memory than is available"})],
    ("vllm", "https://github.com/vllm-project/vllm/issues/20409"): [
        (Kind.TOO_LONG, 400, {"object": "error", "message": VLLM_LONG, "code": 400}),
    ],
    ("vllm", UNSOURCED): [
        (Kind.TRANSIENT, 200, chat("abort", '{"decis')),
        (None, 200, chat("stop", stop_reason="<error>")),
        (Kind.REFUSED, 400, error("[{'type': 'value_error', 'input': 'The post was flagged'}]")),
    ],
    ("llamacpp", UNSOURCED): [
        (Kind.TOO_LONG, 400, error("request (9 tokens) exceeds the available context size (8 tokens)")),
        (Kind.TRANSIENT, 500, error("Context size has been exceeded.")),
    ],
}
ANSWERS = [Answer(*place, *answer) for place, answers in _BY_SOURCE.items() for answer in answers]
