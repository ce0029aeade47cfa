"""Load a checkpoint quietly, from safetensors alone and without running any code of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import llguidance.hf
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from ise_dspy.errors import InputError, IseError
from ise_dspy.models.embedded.checkpoint import Checkpoint
from ise_dspy.models.embedded.hardware import Hardware
from ise_dspy.models.embedded.llama import LlamaNetwork, is_llama_shaped
from ise_dspy.models.embedded.network import Network
from ise_dspy.models.embedded.stock import StockNetwork

DEFAULT_CONTEXT = 8192  # For an architecture that has no limit of its own.


@dataclass(frozen=True)
class LoadedModel:
    network: Network
    tokenizer: Any
    vocabulary: llguidance.LLTokenizer
    context: int
    parameters: int


def load_model(checkpoint: Checkpoint, hardware: Hardware) -> LoadedModel:
    try:
        with _quiet(), torch.inference_mode():
            return _load(checkpoint, torch.device(hardware.device), getattr(torch, hardware.number_type))
    except IseError:
        raise
    except Exception as error:  # Each library has its own errors for a file that it cannot use.
        cause = str(error).strip().partition("\n")[0][:200].rstrip(". ")
        raise _unusable(checkpoint, cause or type(error).__name__) from None


def _load(checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> LoadedModel:
    folder = checkpoint.fetch()
    if not any(folder.glob("*.safetensors")):
        raise _unusable(checkpoint, "it has no safetensors weights")
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if not tokenizer.chat_template:
        raise _unusable(checkpoint, "it has no chat template")
    fast = is_llama_shaped(config)
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype="auto" if fast else dtype, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    if report["missing_keys"]:  # transformers would fill them with random numbers.
        raise _unusable(checkpoint, f"its weights lack {min(report['missing_keys'])}")

    text_config = config.get_text_config()
    ends = model.generation_config.eos_token_id
    ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
    return LoadedModel(
        network=LlamaNetwork(model, device, dtype) if fast else StockNetwork(model.to(device)),
        tokenizer=tokenizer,
        vocabulary=llguidance.hf.from_tokenizer(tokenizer, eos_token=sorted(ends)),
        context=getattr(text_config, "max_position_embeddings", None) or DEFAULT_CONTEXT,
        parameters=model.num_parameters(),
    )


def _unusable(checkpoint: Checkpoint, cause: str) -> InputError:
    need = "Choose a chat model with safetensors weights and no code of its own."
    return InputError(f"Cannot load {checkpoint.name}: {cause}. {need}")


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
