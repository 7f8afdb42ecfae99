"""From peaks at a few batch sizes to the peak at any, and whether that fits."""

from bisect import bisect_left
from collections.abc import Iterator

from msgspec import Struct

from tfdoctor.finding import Finding, Fix
from tfdoctor.model.facts import ModelRun
from tfdoctor.model.rules import MODEL_TOO_LARGE
from tfdoctor.rules.gpu.memory import GPU_EXHAUSTED
from tfdoctor.sizes import MIB, format_size

# A recommended batch leaves room for the spread between runs, and more for what was not measured.
_SPREAD = 1.08
_SLACK = 128 * MIB
_UNMEASURED = 1.2
LARGEST_CONSIDERED = 1 << 24
_FEW_EXAMPLES, _WARM_UP = 16, 200 * MIB


class Fit(Struct, frozen=True, kw_only=True):
    batch: int | None
    peak: int | None
    measured: bool
    # None when there is too little to go on; 0 when not even one example fits.
    largest_batch: int | None
    limit: int
    limit_name: str


def predict(run: ModelRun, batch: int, at_worst: bool = False) -> int:
    """Between two measurements, the line through them; beyond the last, a fixed cost for each further example."""
    rungs = run.rungs
    if batch > rungs[-1].batch:
        return round(rungs[-1].peak + (run.example_bytes or _slope(run, at_worst)) * (batch - rungs[-1].batch))
    index = bisect_left(rungs, batch, key=lambda rung: rung.batch)
    low, high = rungs[max(index - 1, 0)], rungs[index]
    return round(high.peak - (high.peak - low.peak) * (high.batch - batch) / max(high.batch - low.batch, 1))


def _slope(run: ModelRun, at_worst: bool) -> float:
    # Small batches mostly show the allocator warming up, and two near neighbours mostly noise.
    last = run.rungs[-1]
    start = next((rung for rung in reversed(run.rungs) if 3 * rung.batch <= last.batch), run.rungs[0])
    # One measurement has no slope, and a few small ones can hide it: the layers' outputs then stand in.
    outputs = sum(layer.output_bytes for layer in run.description.layers) if run.description else 0
    if start is last:
        return max(2 * outputs, 1)
    slope = max((last.peak - start.peak) / (last.batch - start.batch), outputs / 4, 1)
    if outputs and last.batch < _FEW_EXAMPLES and not (run.gpu or at_worst):
        # Shared among so few examples, the allocator's warm-up can be many times what they cost.
        beyond_warm_up = (last.peak - run.rungs[0].peak - _WARM_UP) / (last.batch - run.rungs[0].batch)
        return min(slope, max(beyond_warm_up, outputs))
    return slope


def _with_margin(run: ModelRun, batch: int) -> float:
    peak = predict(run, batch, at_worst=True)
    measured = min(peak, run.rungs[-1].peak)
    # The allocator's slack differs between runs, by as much as the batch itself takes while that is small.
    slack = min(peak - run.rungs[0].peak, _SLACK)
    return max(measured * _SPREAD, measured + slack) + (peak - measured) * _UNMEASURED


def assess(run: ModelRun) -> Fit:
    limit, limit_name = _limit(run)
    rungs, asked = run.rungs, run.asked
    if not rungs or asked is None:
        largest = 0 if _ran_out(run) else None
        return Fit(batch=asked, peak=None, measured=False, largest_batch=largest, limit=limit, limit_name=limit_name)
    described = run.description
    largest = bisect_left(range(1, LARGEST_CONSIDERED + 1), True, key=lambda batch: _with_margin(run, batch) > limit)
    if _ran_out(run) or run.step_error or (described and described.fixed_batch):
        largest = min(largest, rungs[-1].batch)
    if largest < rungs[0].batch:
        largest = rungs[0].batch if rungs[0].peak <= limit else 0
    return Fit(
        batch=asked,
        peak=predict(run, asked),
        measured=any(rung.batch == asked for rung in rungs),
        largest_batch=largest,
        limit=limit,
        limit_name=limit_name,
    )


def fit_findings(run: ModelRun, fit: Fit) -> Iterator[Finding]:
    name = f"Model {run.description.name}" if run.description else run.source
    rule = GPU_EXHAUSTED if run.gpu else MODEL_TOO_LARGE
    room = f"{format_size(fit.limit)} ({fit.limit_name})"
    stop = run.exhaustion
    evidence = tuple(f"batch {rung.batch}: {format_size(rung.peak)}" for rung in reversed(run.rungs))
    if stop:
        evidence = (f"{f'batch {stop.batch}' if stop.batch else 'before the first step'}: {stop.seen}", *evidence)
    if fit.peak is None or fit.batch is None:
        if fit.largest_batch == 0:
            summary = f"{name} does not fit in {room} at any batch size"
            yield rule.finding(severity="error", summary=summary, evidence=evidence, fixes=(_remedy(fit),))
        return
    needs = f"{name} needs {'' if fit.measured else 'about '}{format_size(fit.peak)} at batch {fit.batch}"
    if fit.peak > fit.limit:
        summary = f"{needs}, more than {room}"
    elif _ran_out(run) and stop and (stop.batch or 0) <= fit.batch:
        summary = f"{name} ran out of memory at batch {stop.batch}, with {room}"
    else:
        if fit.batch > (fit.largest_batch or 0) and _with_margin(run, fit.batch) > fit.limit:
            summary = f"{needs}, which is too close to {room} to be safe"
            yield rule.finding(severity="warning", summary=summary, evidence=evidence, fixes=(_remedy(fit),))
        return
    yield rule.finding(severity="error", summary=summary, evidence=evidence, fixes=(_remedy(fit),))


def _remedy(fit: Fit) -> Fix:
    if fit.largest_batch:
        return Fix("manual", f"Train with a batch size of {fit.largest_batch} or less")
    return Fix("manual", "No batch size helps: use smaller inputs or a smaller model, or get more memory")


def _ran_out(run: ModelRun) -> bool:
    """Running out here says nothing about a larger machine that --memory stands for."""
    capacity = run.gpu.capacity if run.gpu else run.headroom.free
    return run.exhaustion is not None and (run.budget or 0) <= capacity


def _limit(run: ModelRun) -> tuple[int, str]:
    if run.budget is not None:
        return run.budget, "--memory"
    if run.gpu:
        return run.gpu.capacity, f"free on {run.gpu.name}"
    free = run.headroom.free
    if run.headroom.name == "ulimit -v" and run.rungs:
        # That limit also counts what is mapped and never touched.
        free = max(free - max(run.rungs[-1].mapped - run.rungs[-1].resident, 0), run.rungs[-1].peak)
    return free, "free RAM" if run.headroom.name == "RAM" else f"left under {run.headroom.name}"
