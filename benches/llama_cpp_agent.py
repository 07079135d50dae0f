"""Run the transcripts of `sconce bench --agent` on llama.cpp too, and compare the times.

llama.cpp keeps its cache from step to step, and pays nothing for a grammar or for sampling.
Needs llama-cpp-python, and `cargo build --release`. Unknown options go to `sconce bench`.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import llama_cpp

SCONCE = Path(__file__).resolve().parent.parent / "target" / "release" / "sconce"


def feed(llama: llama_cpp.Llama, tokens: list[int]) -> None:
    """Processes what the cache doesn't hold; `eval` drops all that lies past `n_tokens`."""
    llama.n_tokens = len(os.path.commonprefix([llama.input_ids[: llama.n_tokens].tolist(), tokens[:-1]]))
    llama.eval(tokens[llama.n_tokens :])


def replay(llama: llama_cpp.Llama, steps: list[dict[str, Any]]) -> float:
    start = time.perf_counter()
    for step in steps:
        feed(llama, step["prompt_ids"])
        for token in step["ids"]:
            llama.eval([token])
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("-t", "--threads", type=int, default=os.cpu_count())
    parser.add_argument("--flash-attention", action="store_true")
    args, ours = parser.parse_known_args()
    command = [str(SCONCE), "bench", "--agent", "--json", "-m", args.model, "-t", str(args.threads), *ours]
    transcripts = json.loads(subprocess.check_output(command))["transcripts"]
    preamble = list(os.path.commonprefix([transcript["steps"][0]["prompt_ids"] for transcript in transcripts]))

    # A new process loads the model and reads the preamble, and from there on it is a warm one.
    start = time.perf_counter()
    threads = {"n_threads": args.threads, "n_threads_batch": args.threads}
    llama = llama_cpp.Llama(args.model, n_ctx=4096, flash_attn=args.flash_attention, verbose=False, **threads)
    feed(llama, preamble)
    start_up = time.perf_counter() - start

    print(f"{'seconds':18}{'warm: Sconce':>14}{'llama.cpp':>11}{'new process: Sconce':>22}{'llama.cpp':>11}")
    ratios = []
    for transcript in transcripts:
        warm, new = transcript["warm_ms"] / 1e3, transcript["new_process_ms"] / 1e3
        theirs = replay(llama, transcript["steps"])
        print(f"{transcript['transcript']:18}{warm:14.2f}{theirs:11.2f}{new:22.2f}{start_up + theirs:11.2f}")
        ratios.append((theirs / warm, (start_up + theirs) / new))
    warm, new = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
    print(f"Sconce ends {warm:.2f} times sooner warm, and {new:.2f} times sooner from a new process")


if __name__ == "__main__":
    main()
