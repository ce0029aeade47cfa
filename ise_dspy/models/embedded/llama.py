"""A fast forward pass for Llama-shaped models: all calls' tokens packed into one matrix, with no padding."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ise_dspy.models.embedded.attention import Attention, PagedSequence, Pages
from ise_dspy.models.embedded.network import CHUNK_TOKENS, Feed, feature_layers

BATCH_BYTES = 550_000_000  # For the calls' keys and values. A large model gets a byte for each of its parameters.
FEW_TOKENS = 256  # Up to this many allowed tokens, their own rows of the output matrix are cheaper than all of it.


def is_llama_shaped(config: Any) -> bool:
    return (
        config.model_type in ("granite", "llama", "mistral", "qwen2", "qwen3")
        and config.hidden_act == "silu"
        and config.rope_parameters["rope_type"] in ("default", "linear", "llama3", "yarn")
        and not getattr(config, "sliding_window", None)
        and not getattr(config, "quantization_config", None)
    )


def fuse(*layers: torch.nn.Linear, device: torch.device, dtype: torch.dtype) -> Callable[[torch.Tensor], torch.Tensor]:
    """The layers' outputs side by side, in float32, by the fastest product that quantises nothing."""
    weight = torch.cat([layer.weight for layer in layers])
    bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers]).to(device, dtype)
    if device.type == "cpu" and dtype == torch.float32 and _fits_fbgemm(weight):
        # FBGEMM keeps the weights as float16, laid out for its kernel, and multiplies in float32. For a few rows,
        # where reading the weights is the cost, that is three times as fast as `functional.linear`.
        packed = torch.ao.nn.quantized.dynamic.Linear(1, 1, dtype=torch.float16)
        packed.set_weight_bias(weight.float(), bias)
        return packed.forward
    weight = weight.to(device, dtype)
    return lambda rows: functional.linear(rows.to(dtype), weight, bias).float()


def _fits_fbgemm(weight: torch.Tensor) -> bool:
    """float16 holds a 16-bit checkpoint's weights to within 3e-8, but would round a float32 one's."""
    return (
        weight.dtype in (torch.bfloat16, torch.float16)
        and hasattr(torch.ao.nn, "quantized")
        and torch.backends.quantized.engine in ("x86", "fbgemm")
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    )


class Norm:
    def __init__(self, module: Any, device: torch.device) -> None:
        self._weight = module.weight.to(device, torch.float32, copy=True)
        self._epsilon = module.variance_epsilon

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        squares = torch.linalg.vector_norm(rows, dim=-1, keepdim=True).square_()
        return (rows * squares.div_(rows.shape[-1]).add_(self._epsilon).rsqrt_()).mul_(self._weight)


class Layer:
    def __init__(self, module: Any, device: torch.device, dtype: torch.dtype) -> None:
        attention, mlp, linear = module.self_attn, module.mlp, partial(fuse, device=device, dtype=dtype)
        self.attention_norm = Norm(module.input_layernorm, device)
        self.query_key_value = linear(attention.q_proj, attention.k_proj, attention.v_proj)
        self.head_norms = [Norm(getattr(attention, n), device) for n in ("q_norm", "k_norm") if hasattr(attention, n)]
        self.output = linear(attention.o_proj)
        self.mlp_norm = Norm(module.post_attention_layernorm, device)
        self.gate_up = linear(mlp.gate_proj, mlp.up_proj)
        self.down = linear(mlp.down_proj)


class LlamaNetwork:
    """Matrix products use `dtype`. Everything between them is float32, which keeps the hidden states steady."""

    max_calls = 32

    def __init__(self, model: Any, device: torch.device, dtype: torch.dtype) -> None:
        config, body = model.config, model.model
        self._device = device
        self._heads, self._units = config.num_key_value_heads, body.layers[0].self_attn.head_dim
        self._group = config.num_attention_heads // self._heads
        # Granite is Llama with these four scales of its own.
        self._query_scale = body.layers[0].self_attn.scaling
        self._embedding_scale = getattr(body, "embedding_multiplier", 1.0)
        self._residual_scale = getattr(body.layers[0], "residual_multiplier", 1.0)
        self._logit_scale = 1 / config.logits_scaling if config.model_type == "granite" else 1.0
        # The largest matrix goes first, so that its working copies are gone before memory is at its fullest.
        self._head = fuse(model.lm_head, device=device, dtype=dtype)
        self._embeddings = body.embed_tokens.weight.to(device, copy=True)
        self._rotary = body.rotary_emb.to(device)
        self._layers = [Layer(layer, device, dtype) for layer in body.layers]
        self._norm = Norm(body.norm, device)
        tied = model.lm_head.weight is body.embed_tokens.weight
        self._head_rows = self._embeddings if tied else model.lm_head.weight.to(device, copy=True)
        self._feature_layers = feature_layers(len(self._layers))
        token_bytes = len(self._layers) * 2 * self._heads * self._units * torch.float32.itemsize
        self.max_tokens = max(BATCH_BYTES, model.num_parameters()) // token_bytes
        self._pages = Pages(len(self._layers), self._heads, self._units, tokens=self.max_tokens * 3 // 2, device=device)

    def read_prefix(self, tokens: Sequence[int]) -> torch.Tensor:
        prefix = torch.empty(len(self._layers), 2, self._heads, len(tokens), self._units, device=self._device)
        sequence = self.open(prefix[:, :, :, :0])
        try:
            for start in range(0, len(tokens), CHUNK_TOKENS):
                self.forward([Feed(sequence, tokens[start : start + CHUNK_TOKENS])])
            rows = self._pages.rows(sequence, 0, len(tokens))
            for layer in range(len(self._layers)):
                prefix[layer] = self._pages.read(layer, rows)
        finally:
            self.close(sequence)
        return prefix

    def open(self, prefix: torch.Tensor) -> PagedSequence:
        return PagedSequence(prefix)

    def close(self, sequence: PagedSequence) -> None:
        self._pages.release(sequence)

    def forward(self, feeds: Sequence[Feed]) -> tuple[torch.Tensor, list[torch.Tensor]]:
        lengths = [len(feed.tokens) for feed in feeds]
        lasts = torch.tensor(lengths, device=self._device).cumsum(0) - 1
        hidden = self._embeddings[torch.tensor([token for feed in feeds for token in feed.tokens])].float()
        hidden *= self._embedding_scale
        rotation = self._rotation(feeds, hidden)
        attention = Attention(self._pages, feeds, self._group)
        states = []
        for number, layer in enumerate(self._layers):
            if number in self._feature_layers:
                states.append(hidden)
            attended = attention(number, *self._project(layer, hidden, *rotation)).transpose(0, 1)
            if layer is self._layers[-1]:  # Nothing reads the other tokens' outputs.
                hidden, attended = hidden[lasts], attended[lasts]
            hidden = hidden.add(layer.output(attended.flatten(1)), alpha=self._residual_scale)
            gate, up = layer.gate_up(layer.mlp_norm(hidden)).chunk(2, dim=-1)
            hidden = hidden.add(layer.down(functional.silu(gate).mul_(up)), alpha=self._residual_scale)
        result = self._norm(hidden).mul_(self._logit_scale), list(torch.stack(states, dim=1).split(lengths))
        for feed in feeds:
            feed.sequence.length += len(feed.tokens)
        return result

    def logits(self, rows: torch.Tensor, allowed: Sequence[np.ndarray]) -> list[np.ndarray]:
        wide = [index for index, tokens in enumerate(allowed) if len(tokens) > FEW_TOKENS]
        whole = dict(zip(wide, self._head(rows[wide]).cpu().numpy(), strict=True)) if wide else {}
        return [
            whole[index][tokens] if index in whole else (self._head_rows[tokens].float() @ rows[index]).cpu().numpy()
            for index, tokens in enumerate(allowed)
        ]

    def _rotation(self, feeds: Sequence[Feed], like: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each token's cosines and sines, the latter signed so that rotating a head's halves is a roll."""
        positions: list[int] = []
        for feed in feeds:
            start = feed.sequence.prefix_length + feed.sequence.length
            positions += range(start, start + len(feed.tokens))
        cosines, sines = self._rotary(like, torch.tensor([positions], device=self._device))
        sines[..., : self._units // 2] *= -1
        return cosines[0, :, None], sines[0, :, None]

    def _project(
        self, layer: Layer, hidden: torch.Tensor, cosines: torch.Tensor, sines: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """A layer's queries, and its keys and values, as `Attention` takes them."""
        heads = layer.query_key_value(layer.attention_norm(hidden)).unflatten(1, (-1, self._units))
        queries, keys, _ = heads.split([self._heads * self._group, self._heads, self._heads], dim=1)
        for norm, part in zip(layer.head_norms, (queries, keys), strict=False):
            part.copy_(norm(part))
        both = heads[:, : -self._heads]
        rolled = both.roll(self._units // 2, dims=-1)
        both.mul_(cosines).addcmul_(rolled, sines)
        queries = queries.unflatten(1, (self._heads, self._group)).transpose(0, 1).contiguous()
        keys_and_values = heads[:, -2 * self._heads :].transpose(0, 1).unflatten(0, (2, self._heads))
        return queries.mul_(self._query_scale), keys_and_values
