"""Compare the peaks that `tfdoctor model` reports with those of plain training in a fresh process. Linux only.

    python scripts/model_peaks.py PYTHON [MODEL...]

Prints the table in docs/models.md, and exits 1 if a peak is off by over 25% or a recommended batch does not fit.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from tfdoctor.sizes import MIB

MODELS = Path(__file__).parent.parent / "tests" / "models" / "sound.py"
# A batch size, and a headroom in MiB that is too small for it and so forces an extrapolation.
CASES = {
    "cnn": (1024, 1024),
    "lstm": (2048, 1024),
    "two_inputs": (2048, 1024),
    "mobilenet": (192, 1536),
    "resnet50": (192, 2560),
}
TRAIN = """
import runpy, sys
import numpy as np

model, rows = runpy.run_path(sys.argv[1])[sys.argv[2]](), int(sys.argv[3])
random = np.random.default_rng(0)
x = [1 + random.random((rows, *tensor.shape[1:]), "float32") for tensor in model.inputs]
model.fit(x if len(x) > 1 else x[0], random.integers(0, 2, (rows, 1)), batch_size=rows, epochs=4, verbose=0)
"""


def real_peak(python: str, model: str, batch: int) -> int:
    process = subprocess.Popen([python, "-B", "-c", TRAIN, MODELS, model, str(batch)], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{model} did not train at batch {batch}")
    return usage.ru_maxrss * 1024


def reported(python: str, model: str, batch: int, **variables: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "tfdoctor", "model", f"{MODELS}:{model}", "--python", python, "--format", "json"]
    done = subprocess.run(
        [*command, "--batch-size", str(batch)], env={**os.environ, **variables}, stdout=subprocess.PIPE
    )
    memory: dict[str, Any] = json.loads(done.stdout)["memory"]
    return memory


def main(python: str, *models: str) -> int:
    print("| Model | Batch | Real peak | Reported | Headroom | Reported within it | Largest batch | Its real peak |")
    print("|---|" + "--:|" * 7)
    holds = True
    for model in models or CASES:
        batch, budget = CASES[model]
        real = real_peak(python, model, batch)
        # tfdoctor keeps within a Slurm allocation, which is the one limit that a variable can set.
        free, bound = reported(python, model, batch), reported(python, model, batch, SLURM_MEM_PER_NODE=str(budget))
        errors = [memory["peak_bytes"] / real - 1 for memory in (free, bound)]
        cells = [
            f"{memory['peak_bytes'] // MIB} ({error:+.0%}){'' if memory['measured'] else ' *'}"
            for memory, error in zip((free, bound), errors, strict=True)
        ]
        largest = bound["largest_batch"]
        trained = real_peak(python, model, largest) // MIB if largest else 0
        holds &= max(map(abs, errors)) <= 0.25 and trained <= budget
        row = (model, batch, real // MIB, cells[0], budget, cells[1], largest, trained)
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
