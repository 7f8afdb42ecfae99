"""Judge a model's training steps: will it fit, and will it learn?"""

from collections.abc import Iterator
from typing import Any

from tfdoctor.engine.settings import Settings
from tfdoctor.finding import Area, Diagnosis, Finding, Table, ranked
from tfdoctor.model.facts import NOT_FINITE, Description, ModelRun
from tfdoctor.model.file_findings import file_findings, keras_label
from tfdoctor.model.gradient_findings import missing_gradients, zero_gradients
from tfdoctor.model.memory_findings import LARGEST_CONSIDERED, Fit, assess, fit_findings
from tfdoctor.model.nan_findings import nan_findings
from tfdoctor.sizes import format_size

_LAYERS_SHOWN = 5
_NAME_WIDTH = 36


def diagnose_model(run: ModelRun, settings: Settings) -> Diagnosis:
    fit = assess(run)
    model, flow = run.description, run.flow
    memory = list(fit_findings(run, fit))
    gradients, numbers = [], list(nan_findings(flow, model)) if model else []
    if flow and model:
        gradients = list(missing_gradients(flow, model.name))
        # NaN passes through a ReLU as a gradient of zero.
        if not any(finding.alarming for finding in numbers) or flow.divergence:
            gradients += zero_gradients(flow, model.given_rows is None)
    findings = ranked([*file_findings(run), *numbers, *gradients, *memory], settings.ignore)
    states = [weight.gradient for weight in flow.weights if weight.gradient] if flow else []
    flowing = states and not set(states) & set(NOT_FINITE)
    areas = (
        _area("Memory", memory, _memory_line(fit) if fit.peak else ""),
        _area("Gradients", gradients, f"reach all {len(states)} trained weights" if flowing else ""),
        _area("Numbers", numbers, "weights, loss and gradients are finite" if flow else ""),
    )
    return Diagnosis(
        about=(run.source, f"TensorFlow {run.tensorflow}", keras_label((model or run).keras), run.python),
        findings=findings,
        areas=(*([Area("Model", "ok", _model_line(run, model))] if model else []), *areas),
        tables=tuple(_tables(run, fit)),
        undecided=tuple(_undecided(run, fit, any(finding.severity == "error" for finding in gradients))),
        conclusion=_conclusion(fit),
        data={"memory": _memory_data(run, fit), "assumptions": model.assumed if model else ()},
        strict=settings.strict,
    )


def _area(name: str, findings: list[Finding], healthy: str) -> Area:
    for severity in ("error", "warning"):
        if worst := next((finding for finding in findings if finding.severity == severity), None):
            return Area(name, severity, worst.summary)
    return Area(name, "ok", healthy) if healthy else Area(name, "skipped", "not measured")


def _model_line(run: ModelRun, model: Description) -> str:
    data = "made-up data"
    if model.given_rows:
        data = f"the {model.given_rows} given examples" + " and made-up labels" * model.made_up_labels
    device = run.gpu.name if run.gpu else "the CPU"
    return " ".join((f"{model.name}, on {device} with {data}.", *model.assumed))


def _memory_line(fit: Fit) -> str:
    how = "measured" if fit.measured else "extrapolated"
    return f"{format_size(fit.peak or 0)} at batch {fit.batch} ({how}), of {format_size(fit.limit)} ({fit.limit_name})"


def _conclusion(fit: Fit) -> str:
    if not fit.largest_batch:
        return ""
    if fit.largest_batch == LARGEST_CONSIDERED:
        return f"Any batch of up to {fit.largest_batch} examples should fit in {format_size(fit.limit)}."
    return f"The largest batch that fits in {format_size(fit.limit)}, with a margin, is {fit.largest_batch}."


def _undecided(run: ModelRun, fit: Fit, gradients_cut: bool) -> Iterator[str]:
    if run.load_error or (run.exhaustion and fit.largest_batch == 0):
        return
    stopped_short = not run.rungs or (run.asked or 0) > run.rungs[-1].batch
    if run.step_error and stopped_short and not gradients_cut:
        real = run.description and not run.description.made_up_labels
        hint = (
            "" if real else " If the made-up data may be the cause, pass file.py:function that returns (model, (x, y))."
        )
        yield f"Training failed at {run.step_error}{hint}"
    elif run.exhaustion and not run.rungs:
        yield f"This machine has too little memory to measure the model: {run.exhaustion.seen}."
    elif run.flow_error:
        yield f"The gradients could not be followed: {run.flow_error}"


def _shares(run: ModelRun, fit: Fit) -> dict[str, int]:
    """Where the peak goes. Sizes are exact for the first three; the last two are what the measurements leave."""
    if not run.description or fit.peak is None:
        return {}
    model = run.description
    parts = {
        "weights": sum(layer.weight_bytes for layer in model.layers),
        "gradients": model.trainable_bytes,
        "optimizer": model.optimizer_bytes,
    }
    rest = max(fit.peak - sum(parts.values()), 0)
    first = run.rungs[0]
    first_outputs = first.batch * sum(layer.output_bytes for layer in model.layers)
    parts["activations"] = min(max(fit.peak - first.peak, 0) + first_outputs, rest)
    return {**parts, "runtime": rest - parts["activations"]}


def _largest_layers(run: ModelRun, fit: Fit) -> list[tuple[str, int]]:
    layers = run.description.layers if run.description else ()
    sizes = [(layer.name, layer.weight_bytes + layer.output_bytes * (fit.batch or 1)) for layer in layers]
    return sorted((entry for entry in sizes if entry[1]), key=lambda entry: -entry[1])[:_LAYERS_SHOWN]


def _tables(run: ModelRun, fit: Fit) -> Iterator[Table]:
    if shares := _shares(run, fit):
        yield _chart(f"Where the memory goes at batch {fit.batch}", "Part", list(shares.items()))
        if layers := _largest_layers(run, fit):
            yield _chart("Largest layers, by weights and output", "Layer", layers)
        rows = tuple((str(rung.batch), format_size(rung.peak)) for rung in run.rungs)
        yield Table("Measured peaks", ("Batch", "Peak"), rows, verbose_only=True)


def _chart(title: str, column: str, sizes: list[tuple[str, int]]) -> Table:
    most = max(size for _, size in sizes) or 1
    rows = tuple(
        (name if len(name) <= _NAME_WIDTH else "…" + name[1 - _NAME_WIDTH :], format_size(size)) for name, size in sizes
    )
    return Table(title, (column, "Size"), rows, bars=tuple(size / most for _, size in sizes))


def _memory_data(run: ModelRun, fit: Fit) -> dict[str, Any]:
    return {
        "device": "gpu" if run.gpu else "cpu",
        "batch_size": fit.batch,
        "peak_bytes": fit.peak,
        "measured": fit.measured,
        "largest_batch": fit.largest_batch,
        "limit_bytes": fit.limit,
        "limit": fit.limit_name,
        "parts": _shares(run, fit),
        "largest_layers": [{"name": name, "bytes": size} for name, size in _largest_layers(run, fit)],
        "measurements": [{"batch_size": rung.batch, "peak_bytes": rung.peak} for rung in run.rungs],
    }
