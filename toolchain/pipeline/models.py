"""Finding a model by name or path, and reading it."""

from importlib import resources
from pathlib import Path

from toolchain.errors import InputError
from toolchain.network import Network

NETWORK_FILE = "network.net"


def built_in_models() -> dict[str, Path]:
    folder = Path(str(resources.files("toolchain.models")))
    return {file.parent.name: file for file in sorted(folder.glob(f"*/{NETWORK_FILE}"))}


def find_model(model: str | Path) -> Path:
    """The file of a built-in model, of a model or run folder, or the file given."""
    built_in = built_in_models()
    if model in built_in:
        return built_in[str(model)]
    path = Path(model)
    if path.is_dir():
        path /= NETWORK_FILE
    if not path.is_file():
        names = ", ".join(built_in) or "none are installed"
        raise InputError(f"{path} is neither a .net or .nir file nor a built-in model ({names})")
    return path


def is_nir(path: Path) -> bool:
    return path.suffix.lower() == ".nir"


def load_model(
    model: str | Path, *, spike_exp: int = 6, dt: float | None = None, reset: str | None = None
) -> Network:
    """Read a built-in model, a NetX file, or a NIR graph. `dt` and `reset` are for NIR, `spike_exp` for NetX."""
    path = find_model(model)
    if is_nir(path):
        from toolchain import nir

        return nir.read(path, dt=dt, reset=reset)
    if dt is not None or reset is not None:
        raise InputError(f"--dt and --reset are for NIR graphs, and {path} is a NetX file")
    from toolchain import netx

    return netx.read(path, spike_exp=spike_exp)
