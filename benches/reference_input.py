"""What the reference logits are taken for. models/tests/common/mod.rs has the same."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "models" / "tests" / "fixtures"
TOKENS = [(7 * index * index + 3 * index + 5) % 251 for index in range(150)]
POSITIONS = [0, 2, 40, 90, 149]
KEPT_LOGITS = 32


def kept(rows: NDArray[np.float32]) -> list[float]:
    return [round(float(value), 4) for value in rows[:, :KEPT_LOGITS].flat]


def write_lines(path: Path, cases: dict[str, Any]) -> None:
    """Write one JSON object, with a line for each case."""
    lines = [f"{json.dumps(name)}:{json.dumps(case, separators=(',', ':'))}" for name, case in cases.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
