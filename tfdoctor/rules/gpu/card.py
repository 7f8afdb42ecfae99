"""A GPU is required, and there is no card, or the user's command does not use it."""

from collections.abc import Iterator

from msgspec.structs import replace

from tfdoctor import knowledge, rules
from tfdoctor.finding import Finding, Fix
from tfdoctor.knowledge import platforms
from tfdoctor.rules.gpu.link import link
from tfdoctor.rules.gpu.place import container_steps, driver_steps, is_on_cluster, request_steps
from tfdoctor.rules.rule import CHECK_GPU, Rule, Sign
from tfdoctor.rules.shared.remedies import install, manual, tensorflow_label
from tfdoctor.snapshot.snapshot import Snapshot

METAL = "tensorflow-metal"


def no_card(snapshot: Snapshot) -> Iterator[Finding]:
    """No link of the chain: on a login node the libraries can be put right although no card is there."""
    if snapshot.has_tensorflow and (finding := missing_card(snapshot)):
        yield replace(finding, severity="error", explains=tuple(s.name for s in snapshot.gpu_stages if s.broke))


def command_on_the_cpu(snapshot: Snapshot) -> Iterator[Finding]:
    """Where TensorFlow lists no GPU, the chain names the cause."""
    if snapshot.lacks_required_gpu and snapshot.job and snapshot.job.used_gpu is False and snapshot.gpus_listed:
        fix = manual(
            "Look in the command and its code for what hides the card: CUDA_VISIBLE_DEVICES, LD_LIBRARY_PATH, "
            "set_visible_devices or device_count"
        )
        evidence = ("TensorFlow lists a GPU in this environment, and no Python of the command had taken one",)
        yield UNUSED.finding(
            "error", "A GPU is required, and the command ran on the CPU", evidence=evidence, fixes=(fix,)
        )


def missing_card(snapshot: Snapshot) -> Finding | None:
    if not snapshot.require_gpu or not snapshot.has_no_card:
        return None
    host = snapshot.host
    if snapshot.interpreter.platform == "darwin":
        if snapshot.packages.get(METAL):
            return None
        summary = f"A GPU is required, and on a Mac TensorFlow reaches it only through {METAL}"
        return link(NO_GPU, summary, _metal(snapshot))
    if snapshot.build and snapshot.build.is_rocm:
        return None
    if host.hosted or is_on_cluster(snapshot):
        return link(NO_GPU, "A GPU is required, and this machine shows no NVIDIA card", request_steps(snapshot))
    if host.container:
        summary = "A GPU is required, and this container was given none"
        return link(rules.gpu.driver.CONTAINER_NO_GPU, summary, container_steps())
    if host.wsl:
        summary = "A GPU is required, and WSL2 shows no NVIDIA driver"
        return link(rules.gpu.driver.WSL2_DRIVER, summary, driver_steps(snapshot))
    fix = manual("Run on a machine with a GPU")
    return link(NO_GPU, "A GPU is required, and this machine shows no NVIDIA card", fix)


def _metal(snapshot: Snapshot) -> Fix:
    """The plugin declares no TensorFlow, and beside the wrong one it stops `import tensorflow`."""
    tensorflow, python, platform = (
        snapshot.tensorflow,
        snapshot.interpreter,
        platforms.platform_of(snapshot.interpreter),
    )
    suited = tensorflow and knowledge.companion_requirement(METAL, tensorflow.version)
    if suited and platforms.wheels(platform, METAL, suited, python.series):
        return install(snapshot, f"Install {METAL}{suited}", METAL + suited)
    for plugin in reversed(platforms.wheels(platform, METAL)):
        if made_for := knowledge.tensorflow_for_companion(METAL, plugin.version):
            pair = (platforms.distribution_for(platform, made_for) + made_for, f"{METAL}=={plugin.version}")
            doubt = f"{METAL} is not known to load with {tensorflow_label(snapshot)} on Python {python.series}"
            if python.series not in plugin.pythons:
                return manual(f"{doubt}. Use Python {plugin.pythons[-1]}, with {' and '.join(pair)}")
            others = tuple(dist.name for dist in snapshot.packages.tensorflows if dist.name != "tensorflow")
            return install(snapshot, f"{doubt}. Install {' and '.join(pair)}", *pair, safety="unsafe", uninstall=others)
    return manual("Run on a machine with a GPU")


NO_GPU = Rule(
    id="gpu-none",
    title="A GPU is required, and this machine shows none",
    meaning="`--require-gpu` was given, and no NVIDIA card was found.",
    why="The job landed on a CPU runner or a login node, or the card is not passed to the virtual machine.",
    cure="Run on a machine with a GPU, or drop `--require-gpu`.",
    avoid="Installing CUDA does not help without a card.",
    checks=(no_card,),
    signs=(
        Sign(
            phrases=(
                "GPU device not found",
                "{Error: No GPUs found|Error: No GPU devices found|Error: No GPU found}",
                "device:GPU:0 unknown device",
                "we expect the following devices to be available",
                "Not enough GPU hardware devices available",
                "set_memory_growth({physical_devices|gpus}[0]...IndexError: list index out of range",
            ),
            says="The code requires a GPU, and TensorFlow lists none",
            detail="In Colab or Kaggle, choose a runtime with a GPU.",
            remedy=lambda case: [manual(f"Run it on a machine with a GPU. If this one has one, run `{CHECK_GPU}`")],
            general=True,
        ),
    ),
    settled_by=CHECK_GPU,
)

UNUSED = Rule(
    id="gpu-unused",
    title="The program does not use the GPU",
    meaning="The command ran on the CPU, or the TensorFlow that it needs cannot use this card or this driver.",
    why="TensorFlow falls back to the CPU in silence. A script may hide the card, or name one that is not there.",
    cure="Take out the line that hides the card, or use a TensorFlow that suits it. Without `--require-gpu`, a run "
    "on the CPU passes.",
    avoid="A run that ends well does not show that it used the GPU.",
    checks=(command_on_the_cpu,),
    settled_by=CHECK_GPU,
)
