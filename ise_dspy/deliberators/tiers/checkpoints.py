"""Find a sentence encoder's files, downloading them once, and load them on onnxruntime or else on torch."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from tokenizers import Tokenizer

    Network = Callable[[np.ndarray], np.ndarray]  # From a batch of token ids to each token's hidden state.

TOKENIZER = "tokenizer.json"
WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx", "model.safetensors")  # The fastest first.
WINDOW = 128  # Tokens. The default encoders were trained on no more.


class EncoderError(ValueError):
    """A sentence encoder could not be found or loaded."""


class Checkpoint(NamedTuple):
    name: str
    revision: str
    folder: Path
    weights: Path

    @staticmethod
    def find(name: str, revision: str | None) -> Checkpoint:
        local = Path(name).is_dir()
        folder = Path(name).resolve() if local else _download(name, revision)
        if not (weights := _weights_in(folder)):
            raise EncoderError(f"The encoder {name} must hold {TOKENIZER} and one of {', '.join(WEIGHTS)}.")
        if not local:
            return Checkpoint(name, folder.name, folder, weights)
        with weights.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if revision not in (None, digest):
            raise EncoderError(f"The encoder in {name} has changed since the compile. Put it back, or compile again.")
        return Checkpoint(str(folder), digest, folder, weights)

    def load(self) -> tuple[Tokenizer, Network]:
        from tokenizers import Tokenizer

        try:
            tokenizer = Tokenizer.from_file(str(self.folder / TOKENIZER))
            network = _onnx(self.weights) if self.weights.suffix == ".onnx" else _torch(self.folder)
        except ImportError as error:
            raise EncoderError(f"The encoder {self.name} needs {error.name}, which is not installed.") from error
        except Exception as error:  # These libraries raise no narrower type.
            raise EncoderError(f"The encoder in {self.folder} could not be read: {error}") from error
        tokenizer.no_padding()
        tokenizer.enable_truncation(WINDOW)
        return tokenizer, network


def _weights_in(folder: Path) -> Path | None:
    present = (folder / name for name in WEIGHTS if (folder / name).is_file())
    return next(present, None) if (folder / TOKENIZER).is_file() else None


def _download(name: str, revision: str | None) -> Path:
    """A model that is in the Hub's cache needs no connection."""
    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(name, TOKENIZER, revision=revision)
        if isinstance(cached, str) and _weights_in(Path(cached).parent):
            return Path(cached).parent
        offered = hub.list_repo_files(name, revision=revision)
        weights = [file for file in WEIGHTS if file in offered][:1]
        for file in ("config.json", *weights):
            hub.hf_hub_download(name, file, revision=revision)
        return Path(hub.hf_hub_download(name, TOKENIZER, revision=revision)).parent
    except Exception as error:  # The type depends on the Hub's HTTP client, which changes between its releases.
        cause = str(error).strip().partition("\n")[0]
        raise EncoderError(f"The encoder {name} is no folder, and could not be downloaded ({cause}).") from error


def _onnx(weights: Path) -> Network:
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Callers bring their own threads, and a pool would not survive a fork.
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    names = [one.name for one in session.get_inputs()]

    def run(ids: np.ndarray) -> np.ndarray:
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return session.run(None, {name: inputs[name] for name in names})[0]

    # A quantised model scales a whole batch at once, so in a batch a text's vector would depend on its neighbours.
    return lambda batch: np.concatenate([run(ids[None]) for ids in batch])


def _torch(folder: Path) -> Network:
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32)

    def run(batch: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return model(torch.from_numpy(batch)).last_hidden_state.numpy()

    return run
