"""The NVIDIA driver, its cards, and the CUDA libraries that a TensorFlow build wants."""

from msgspec import Struct


class Holder(Struct, frozen=True):
    pid: int
    name: str
    used: int | None = None
    in_target: bool = False


class Card(Struct, frozen=True):
    name: str
    capability: str | None = None
    total: int | None = None
    free: int | None = None
    holders: tuple[Holder, ...] = ()


class Driver(Struct, frozen=True, kw_only=True):
    cards: tuple[Card, ...] = ()
    version: str | None = None
    # What initialising each API returned: 0 is success, None means that its library does not load.
    nvml_status: int | None = None
    cuda_status: int | None = None
    kernel_module: str | None = None
    on_pci_bus: bool = False
    # Why the driver gave no answer.
    unknown: str = ""

    @property
    def present(self) -> bool:
        """Whether anything says that this machine has an NVIDIA card."""
        mismatch = self.nvml_status == 18 or self.cuda_status in (803, 804)
        return bool(self.cards or self.on_pci_bus or self.kernel_module or mismatch)


class Build(Struct, frozen=True, kw_only=True):
    """What the installed TensorFlow says it was built for."""

    is_cuda: bool = False
    is_rocm: bool = False
    cuda: str = ""
    cudnn: str = ""
    capabilities: tuple[str, ...] = ()
    # Short name to file name, in the order TensorFlow loads them.
    libraries: dict[str, str] = {}


class Library(Struct, frozen=True, kw_only=True):
    name: str
    file: str
    loaded_from: str | None = None
    error: str = ""
    version: str | None = None
    # Files of this very name that were not loaded, and files of other major versions.
    copies: tuple[str, ...] = ()
    other_versions: tuple[str, ...] = ()


class Cuda(Struct, frozen=True, kw_only=True):
    libraries: tuple[Library, ...] = ()
    # Copies of nvJitLink, which cuSPARSE 12 is linked to.
    linkers: tuple[str, ...] = ()
    # Folders that hold nvvm/libdevice, and ptxas programs, whether or not TensorFlow looks there.
    libdevice_roots: tuple[str, ...] = ()
    ptxas: tuple[str, ...] = ()
