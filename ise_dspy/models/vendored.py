"""Everything that we take from DSPy and that DSPy does not promise to keep. Check it before raising DSPy's cap."""

# ruff: noqa: F401

from dspy._vendor.lm15.providers.base import HttpResponse
from dspy._vendor.lm15.registry import PROVIDERS as DSPY_PROVIDERS
from dspy._vendor.lm15.router import LITELLM_PROVIDER_PREFIXES
from dspy._vendor.lm15.serde import request_to_dict, response_from_dict, response_to_dict
from dspy._vendor.lm15.transports import (
    ConnectError,
    ConnectTimeout,
    StdlibAsyncTransport,
    StdlibTransport,
    TransportError,
)
from dspy.clients.lm import _is_openai_reasoning_model as is_openai_reasoning_model
from dspy.clients.model_metadata import _provider_names as metadata_namespaces
from dspy.clients.model_metadata import _snapshot as bundled_metadata
