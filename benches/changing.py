"""Times an edit and a command in a large workspace, and a batch of candidates beside one, through the real binary.

    python3 benches/changing.py target/release/sconce smollm3-3b

For the candidates, the model does each task once. Its question for the code is then replayed with one answer and
with four.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from reading import call, measure, report, write_sources

RUNS = 3
SOURCE = """
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    if len(ordered) % 2 == 1:
        return ordered[middle]
    return (ordered[middle] + ordered[middle + 1]) / 2


def parse_pairs(text, separator=";"):
    pairs = {}
    for part in text.split(separator):
        if not part.strip():
            continue
        key, _, value = part.partition("=")
        pairs[key.strip()] = value.strip()
    return pairs


def wrap_words(words, width):
    lines, line = [], ""
    for word in words:
        if line and len(line) + 1 + len(word) > width:
            lines.append(line)
            line = word
        else:
            line = f"{line} {word}" if line else word
    return lines
"""
TASKS = [
    "median([1, 2, 3, 4]) returns 3.5, but it should return 2.5. Fix it.",
    "Make parse_pairs turn the keys into lower case.",
    "wrap_words loses the last line. Fix it.",
]


def time_workspace(binary: str, scratch: Path) -> None:
    sources = scratch / "sources"
    write_sources(sources, random.Random(0))
    copy = measure(["cp", "-a", ".", str(scratch / "copy")], sources)
    edit = call(binary, sources, "edit_file", {"path": "package7/limits.py", "old": "'-'", "new": "'_'"})
    assert edit[2].startswith("Changed"), edit[2]
    report("an edit", edit, "cp -a", copy)
    command = call(binary, sources, "shell", {"command": "sed -i s/_/x/ package7/limits.py"})
    assert "succeeded" in command[2], command[2]
    report("an edit by a command", command, "cp -a", copy)


def replay_seconds(binary: str, path: Path, events: list[dict[str, Any]], flags: list[str]) -> float:
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    started = time.monotonic()
    subprocess.run([binary, "session", "replay", str(path), *flags], check=True, capture_output=True)
    return time.monotonic() - started


def time_candidates(binary: str, model: str, scratch: Path, task: str) -> None:
    folder = scratch / "candidates"
    folder.mkdir(exist_ok=True)
    (folder / "helpers.py").write_text(SOURCE)
    command = [binary, "run", task, "-m", model, "--json", "--memory", "off", "--allow", "edit"]
    output = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
    session = json.loads(output.splitlines()[-1])["session"]
    journal = subprocess.check_output([binary, "session", "show", session, "--json"], text=True)
    subprocess.run([binary, "session", "rm", session], check=True, capture_output=True)
    events = [json.loads(line) for line in journal.splitlines()]
    start = [events[0], next(event for event in events if event.get("type") == "setting")]
    aside = next(event for event in events if event.get("type") == "aside" and "```" in (event["answer"] or ""))

    def seconds(changes: dict[str, object]) -> float:
        path = scratch / "replay.jsonl"
        return statistics.median(replay_seconds(binary, path, [*start, aside | changes], []) for _ in range(RUNS))

    loading = seconds({"samples": 0, "max_tokens": 1, "text": "."})
    one, four = (seconds({"samples": samples}) - loading for samples in (0, 3))
    print(f"{task[:20]}: one candidate {one:.1f} s, four {four:.1f} s; {four / one:.2f} times")


def main(binary: str, model: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        time_workspace(binary, Path(scratch))
        for task in TASKS:
            time_candidates(binary, model, Path(scratch), task)


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()), sys.argv[2])
