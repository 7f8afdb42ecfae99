"""What the installed TensorFlow says it was built for, read from its files."""

import os
import re
from pathlib import Path

from tfdoctor import knowledge
from tfdoctor.snapshot.environment import Interpreter
from tfdoctor.snapshot.gpu import Build

_CHECKED_LIBRARIES = ("cudart", "cublas", "cublasLt", "cufft", "cusolver", "cusparse", "cudnn")
_CUDA_CONFIGS = ("third_party/gpus/cuda/cuda_config.h", "external/local_config_cuda/cuda/cuda/cuda_config.h")


def find_tensorflow_folder(interpreter: Interpreter) -> str | None:
    folders = (os.path.join(entry, "tensorflow") for entry in interpreter.path)
    return next((folder for folder in folders if os.path.isfile(os.path.join(folder, "__init__.py"))), None)


def code_folder(tensorflow_folder: str) -> Path:
    """1.15 to 2.1 keep their code in tensorflow_core."""
    core = Path(f"{tensorflow_folder}_core")
    return (
        core
        if (core / "python").is_dir() and not Path(tensorflow_folder, "python").is_dir()
        else Path(tensorflow_folder)
    )


def read_build(tensorflow_folder: str, version: str, windows: bool) -> Build | None:
    folder = code_folder(tensorflow_folder)
    info = _read(folder / "python/platform/build_info.py")
    if not info:
        return None
    if not _is_true("is_cuda_build", info):
        return Build(is_rocm=_is_true("is_rocm_build", info))
    release = knowledge.release(version)
    config = _defines(next(filter(None, (_read(folder / "include" / name) for name in _CUDA_CONFIGS)), ""))
    cudnn = _defines(_read(folder / "include/third_party/gpus/cudnn/include/cudnn_version.h"))
    # Windows headers name files that the loader never opens, so there the table goes first.
    tabled = release.libraries if release else {}
    suffixes = {}
    for name in tabled or _CHECKED_LIBRARIES:
        declared = config.get(f"TF_{name.upper().removesuffix('LT')}_VERSION", "").removeprefix("64_")
        suffixes[name] = (tabled.get(name) or declared) if windows else (declared or tabled.get(name, ""))
    cuda = re.fullmatch(r"\d+\.\d+(\.\d+)?", config.get("TF_CUDA_VERSION", ""))
    cudnn_version = f"{cudnn['CUDNN_MAJOR']}.{cudnn['CUDNN_MINOR']}" if "CUDNN_MINOR" in cudnn else ""
    if not cudnn_version and release and release.cudnn.split(".")[0] == suffixes.get("cudnn"):
        cudnn_version = release.cudnn
    numbers = re.findall(r"\b\d{2,3}\b", config.get("TF_CUDA_COMPUTE_CAPABILITIES", ""))
    return Build(
        is_cuda=True,
        cuda=cuda[0] if cuda else release.cuda if release else "",
        cudnn=cudnn_version or suffixes.get("cudnn", ""),
        capabilities=tuple(f"{n[:-1]}.{n[-1]}" for n in numbers) or (release.capabilities if release else ()),
        libraries={
            name: f"{name}64_{suffix.replace('.', '')}.dll" if windows else f"lib{name}.so.{suffix}"
            for name, suffix in suffixes.items()
            if suffix
        },
    )


def search_paths(tensorflow_folder: str) -> tuple[list[str], list[str]]:
    """The RPATH and the RUNPATH of the library that opens CUDA's."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile

    folder = code_folder(tensorflow_folder)
    found: dict[str, list[str]] = {"rpath": [], "runpath": []}
    try:
        with next(folder.glob("libtensorflow_framework.so*")).open("rb") as file:
            section = ELFFile(file).get_section_by_name(".dynamic")
            for tag in section.iter_tags() if isinstance(section, DynamicSection) else ():
                for kind, paths in found.items():
                    paths += filter(None, getattr(tag, kind, "").replace("$ORIGIN", str(folder)).split(":"))
    except (StopIteration, OSError, ELFError):
        pass
    return found["rpath"], found["runpath"]


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _is_true(key: str, build_info: str) -> bool:
    return bool(re.search(rf"{key}\W+True", build_info))


def _defines(header: str) -> dict[str, str]:
    return {name: value.strip('" ') for name, value in re.findall(r"^#define (\w+) +(.*)", header, re.MULTILINE)}
