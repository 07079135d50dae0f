"""Write models/tests/fixtures/transformers.json: each family's checkpoint layout, and its logits in transformers.

The weights are not kept. `weights` makes them from each tensor's name, as the tests do.
Needs torch and transformers.
"""

import json
import tempfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from reference_input import FIXTURES, POSITIONS, TOKENS, kept, write_lines
from safetensors.numpy import load_file, save_file

BASE: dict[str, Any] = {
    "vocab_size": 270,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "pad_token_id": 0,
    "bos_token_id": 259,
    "eos_token_id": 260,
}
STRETCH = {"rope_theta": 5000.0, "factor": 4.0}
ORIGINAL = {**STRETCH, "original_max_position_embeddings": 64}
GEMMA: dict[str, Any] = {
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 20,
    "vocab_size_per_layer_input": 270,
    "final_logit_softcapping": 3.0,
}
SLIDING_THEN_FULL = ["sliding_attention", "full_attention"]
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "llama3": (
        "llama",
        {"rope_parameters": {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **ORIGINAL}},
    ),
    "llama-linear": ("llama", {"attention_bias": True, "rope_parameters": {"rope_type": "linear", **STRETCH}}),
    "mistral": ("mistral", {"head_dim": 32, "sliding_window": None}),
    "qwen2": ("qwen2", {"tie_word_embeddings": True}),
    "qwen3-yarn": ("qwen3", {"head_dim": 32, "rope_parameters": {"rope_type": "yarn", **ORIGINAL}}),
    "qwen35": (
        "qwen3_5_text",
        {
            "num_hidden_layers": 4,
            "head_dim": 32,
            "linear_key_head_dim": 32,
            "linear_value_head_dim": 32,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 4,
        },
    ),
    "qwen3moe": (
        "qwen3_moe",
        {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "norm_topk_prob": True},
    ),
    "granite": (
        "granite",
        {"embedding_multiplier": 3.0, "residual_multiplier": 0.6, "attention_multiplier": 0.1, "logits_scaling": 2.0},
    ),
    "smollm3": ("smollm3", {"num_hidden_layers": 4}),
    "gemma4": (
        "gemma4_text",
        {
            **GEMMA,
            "num_hidden_layers": 4,
            "layer_types": 2 * SLIDING_THEN_FULL,
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
            "hidden_size_per_layer_input": 16,
        },
    ),
    "gemma4-experts": (
        "gemma4_text",
        {
            **GEMMA,
            "layer_types": SLIDING_THEN_FULL,
            "hidden_size_per_layer_input": 0,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "enable_moe_block": True,
            "num_experts": 4,
            "top_k_experts": 2,
            "moe_intermediate_size": 32,
        },
    ),
}


def weights(name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
    mixed = (np.arange(np.prod(shape), dtype=np.uint64) + np.uint64(zlib.adler32(name.encode()))) * np.uint64(
        0x9E3779B97F4A7C15
    )
    mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    # Multiples of 1/128, scaled by powers of two, so that F16 holds each exactly.
    values = (mixed >> np.uint64(56)).astype(np.float32) / 128 - 1
    return np.asarray(values / 4 + (0.5 if len(shape) == 1 else 0), np.float32).reshape(shape)


def reference(model_type: str, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    config = transformers.AutoConfig.for_model(model_type, **{**BASE, **settings})
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    path = folder / "model.safetensors"
    shapes = {name: tensor.shape for name, tensor in load_file(path).items()}
    save_file({name: weights(name, shape) for name, shape in shapes.items()}, path, {"format": "pt"})
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        logits = model(torch.tensor([TOKENS])).logits[0].numpy()
    return {
        "config": json.loads((folder / "config.json").read_text()),
        "tensors": dict(sorted(shapes.items())),
        "logits": kept(logits[POSITIONS]),
    }


def main() -> None:
    references = {}
    for name, (model_type, settings) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            references[name] = reference(model_type, settings, Path(folder))
    write_lines(FIXTURES / "transformers.json", references)


if __name__ == "__main__":
    main()
