"""Write models/tests/fixtures/llama-cpp.json: llama.cpp's logits for each of the small generated models.

Needs llama-cpp-python, and `cargo build --release --examples`.
"""

import subprocess
import tempfile
import tomllib
from pathlib import Path

import llama_cpp
import numpy as np
from reference_input import FIXTURES, POSITIONS, ROOT, TOKENS, kept, write_lines


def reference(name: str, path: Path) -> list[float]:
    subprocess.check_call([ROOT / "target" / "release" / "examples" / "random_model", name, "F16", path])
    # The binding's own defaults for YaRN would override the file's.
    llama = llama_cpp.Llama(str(path), n_ctx=256, logits_all=True, yarn_attn_factor=-1, verbose=False)
    llama.eval(TOKENS)
    return kept(np.asarray(llama.scores[POSITIONS]))


def main() -> None:
    names = [name for name in tomllib.loads((ROOT / "models" / "shapes.toml").read_text()) if name.startswith("tiny-")]
    with tempfile.TemporaryDirectory() as folder:
        write_lines(FIXTURES / "llama-cpp.json", {name: reference(name, Path(folder, name)) for name in names})


if __name__ == "__main__":
    main()
