"""A search's state in a folder: one JSON file, which names a NetX file for each network."""

import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from toolchain import netx
from toolchain.network import Network
from toolchain.optimizing.goal import Loss
from toolchain.optimizing.stages import Stage, State
from toolchain.optimizing.weights import Draft
from toolchain.support.errors import InputError, refusing
from toolchain.support.files import write_whole

VERSION = 2
RECORD, NETWORKS = "search.json", "stage-*.net"


class Checkpoint:
    def __init__(self, folder: Path, job: str, answers: np.ndarray) -> None:
        """A job is known by that text, and by some of the original's answers, whose last bits may vary."""
        self.folder, self._job, self._answers = folder, job, answers
        self._names: dict[Network, str] = {}

    def load(self) -> State | None:
        if not (path := self.folder / RECORD).exists():
            return None
        advice = "to start again, delete it or pass --force"
        damages = ValueError, KeyError, TypeError, FileNotFoundError
        with refusing(f"{self.folder} is a damaged checkpoint ({advice})", *damages):
            saved = from_json(path.read_bytes())
            is_same = (saved["version"], saved["job"]) == (VERSION, self._job)
            if not (
                is_same and np.allclose(saved["answers"], self._answers, atol=1e-3 * self._answers.std())
            ):
                raise InputError(f"{self.folder} comes from another model, data or options: {advice}")
            state = State(**saved["state"])
            networks = {
                each["draft"]["network"] for each in saved["state"]["trail"] + saved["state"]["front"]
            }
            self._names = {netx.read(self.folder / Path(name).name): name for name in networks}
            return replace(
                state, trail=[*map(self._stage, state.trail)], front=[*map(self._stage, state.front)]
            )

    def _stage(self, saved: Any) -> Stage:
        network = next(each for each, name in self._names.items() if name == saved["draft"]["network"])
        draft = Draft(**saved["draft"] | {"network": network})
        return Stage(**saved | {"draft": draft, "loss": Loss(*saved["loss"])})

    def save(self, state: State) -> None:
        def named(stage: Stage) -> dict[str, Any]:
            return vars(stage) | {"draft": vars(stage.draft) | {"network": self._names[stage.draft.network]}}

        known, self._names = self._names, {}
        for network in {stage.draft.network for stage in state.trail + state.front}:
            self._names[network] = known.get(network) or NETWORKS.replace("*", secrets.token_hex(4))
            if network not in known:
                netx.write(network, self.folder / self._names[network])
        plain = vars(state) | {"trail": [*map(named, state.trail)], "front": [*map(named, state.front)]}
        record = {"version": VERSION, "job": self._job, "answers": self._answers.tolist(), "state": plain}
        write_whole(self.folder / RECORD, to_json(record))
        self._sweep(keeping=set(self._names.values()))

    def remove(self) -> None:
        (self.folder / RECORD).unlink(missing_ok=True)
        self._sweep(keeping=set())

    def _sweep(self, keeping: set[str]) -> None:
        for path in self.folder.glob(NETWORKS):
            if path.name not in keeping:
                path.unlink()
