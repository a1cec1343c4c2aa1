"""The run folder, which holds all that is needed to price the run again."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from toolchain import netx
from toolchain.hardware import find_profile
from toolchain.mapping import load_mapping
from toolchain.options import DataOptions, accepts
from toolchain.pipeline.evaluation import Run
from toolchain.pipeline.faults import find_faults
from toolchain.pipeline.outcome import Outcome
from toolchain.pipeline.predictions import write_predictions
from toolchain.pipeline.pricing import Pricing
from toolchain.pipeline.reopening import reopened_inputs
from toolchain.pipeline.result import FORMAT_VERSION, Assumed, Findings, MappingChoice, Seconds
from toolchain.support.errors import InputError, refusing
from toolchain.support.files import NETWORK_FILE
from toolchain.support.outputs import claim, guard, json_record, staged
from toolchain.support.settings import validate

RESULT, ACTIVITY, MAPPING = "result.json", "activity.npz", "mapping.npz"
REPORT, PREDICTIONS = "report.html", "predictions.csv"
PROFILES = {  # by the option that names each
    "profile": "profile-chip.toml",
    "technology": "profile-technology.toml",
    "classical": "profile-classical.toml",
}
FILES = NETWORK_FILE, ACTIVITY, MAPPING, *PROFILES.values(), PREDICTIONS, REPORT, RESULT


@contextmanager
def claim_run_folder(folder: Path, force: bool) -> Iterator[None]:
    earlier = json_record(folder / RESULT, "format_version", "backend", "energy_j")
    with claim(folder), guard("run", [folder / name for name in FILES], force, earlier):
        yield


def save_run(run: Run, folder: Path) -> None:
    from toolchain.report import render

    pricing, model = run.pricing, run.findings.model
    with staged(folder, FILES) as scratch:
        # Compressing a large network would take as long as mapping it.
        netx.write(
            run.network, scratch / NETWORK_FILE, " ".join(model.notes + model.warnings), compress=False
        )
        run.outcome.save(scratch / ACTIVITY)
        run.mapping.save(scratch / MAPPING)
        for option, name in PROFILES.items():
            shutil.copyfile(find_profile(getattr(pricing, option)), scratch / name)
        write_predictions(scratch / PREDICTIONS, run)
        (scratch / REPORT).write_text(render(run.result), encoding="utf-8", errors="replace")
        (scratch / RESULT).write_text(
            json.dumps(run.result, indent=2, allow_nan=False) + "\n", encoding="utf-8"
        )
    run.folder = folder


@dataclass(frozen=True, kw_only=True)
class _Kept(Findings):
    """What pricing again needs of result.json. It makes the rest anew."""

    __pydantic_config__ = ConfigDict(allow_inf_nan=False)

    mapping: MappingChoice
    assumed: Assumed
    seconds: Seconds


@accepts(DataOptions)
def load_run(folder: str | Path, data: Any = None, **options: Any) -> Run:
    """Read a run folder, given as itself or as its result.json.

    Only traces need the run's `data`, with the options that it was read with.
    """
    folder = Path(folder)
    folder = folder.parent if folder.name == RESULT else folder
    if not (folder / RESULT).is_file():
        raise InputError(f"{folder} is not a run folder: it holds no {RESULT}")
    result = _read_result(folder / RESULT)
    kept = dict(vars(validate(_Kept, result, folder / RESULT)))
    for name in NETWORK_FILE, ACTIVITY, MAPPING, *PROFILES.values():
        if not (folder / name).is_file():
            raise InputError(f"the run folder {folder} lacks {name}")
    chosen = vars(kept.pop("mapping")) | vars(kept.pop("assumed"))
    profiles: Any = {option: folder / name for option, name in PROFILES.items()}
    pricing = Pricing(**profiles, **chosen, mapping=None if chosen["objective"] else folder / MAPPING)
    network = netx.read(folder / NETWORK_FILE)
    seconds, outcome = kept.pop("seconds"), Outcome.load(folder / ACTIVITY, network)
    run = Run(network, outcome, Findings(**kept), pricing, seconds, folder)
    run.mapping, run.result = load_mapping(folder / MAPPING, network, pricing.chip, run.activity), result
    if "faults" not in result:
        run.findings = replace(run.findings, faults=find_faults(network, run.activity, None))
    if data is not None or options:
        run.inputs = reopened_inputs(network, run.findings, data, **options)
    return run


def _read_result(path: Path) -> Any:
    with refusing(f"{path} is not valid JSON", ValueError, RecursionError):
        result = json.loads(path.read_bytes())
    version = result.get("format_version") if isinstance(result, dict) else None
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this snn-toolchain "
            "reads: upgrade it"
        )
    return result
