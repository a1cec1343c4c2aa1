"""Time on Lava's clock: feeding samples in, opening each layer's window, and recording what it sends."""

from pathlib import Path
from typing import Any

import numpy as np
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyOutPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol

from toolchain.lava_bridge.child.additions import reshaped
from toolchain.lava_bridge.interpreter import PULSE
from toolchain.lava_bridge.job import Job
from toolchain.network import Shape, SigmaDelta

# All that outlasts a step, in Lava's models and in ours.
STATE = "u", "v", "sigma", "act", "residue", "a_buf", "a_buff", "owed", "sent", "past"


class Feed(AbstractProcess):
    """Sends the sample in the job's input file at the start of each period."""

    def __init__(self, job: Job, shape: Shape) -> None:
        super().__init__(job=job)
        self.s_out = OutPort(shape)


@implements(proc=Feed, protocol=LoihiProtocol)
@requires(CPU)
class FeedModel(PyLoihiProcessModel):
    s_out = LavaPyType(PyOutPort.VEC_DENSE, np.int32)

    def run_spk(self) -> None:
        job = self.proc_params["job"]
        step = (self.time_step - 1) % job.period
        if step == 0:
            self.frames = np.load(job.input_file)
        frame = self.frames[step % len(self.frames)] * (step < job.steps)
        self.s_out.send(reshaped(frame, self.s_out.shape))
        _write(job.folder / PULSE, 0, self.time_step.to_bytes(8, "little"))


def restarting(model: Any, job: Job) -> type:
    """The model, returned to rest before each sample. A stock reset would miss all but a LIF's state."""

    class Restarting(model):
        def run_spk(self) -> None:
            if self.time_step == 1:
                self.at_rest = {name: vars(self)[name].copy() for name in STATE if name in vars(self)}
            elif (self.time_step - 1) % job.period == 0:
                for name, values in self.at_rest.items():
                    setattr(self, name, values.copy())
            super().run_spk()

    return model if job.stream else Restarting


def gated(model: Any, job: Job, index: int) -> type:
    """The neuron model, silent outside its layer's window. Sigma-delta neurons run from the start."""
    lag = job.network.lags[index]
    opens = 0 if isinstance(job.network.layers[index].neuron, SigmaDelta) else lag

    class Gated(model):
        def run_spk(self) -> None:
            step = self.time_step - 1
            if (opens <= step) if job.stream else (opens <= step % job.period < lag + job.steps):
                super().run_spk()
            else:
                self.s_out.send(np.zeros_like(self.a_in.recv()))

    return Gated


def recorded(model: Any, job: Job, index: int) -> type:
    """The model, writing what it sends in the layer's window (or a readout's voltage) to the trace file."""
    lag, is_readout = job.network.lags[index], job.network.layers[index].neuron.is_readout

    class Recorded(model):
        def start(self) -> None:
            self.send, self.s_out.send = self.s_out.send, self.send_and_record
            super().start()

        def send_and_record(self, output: np.ndarray) -> None:
            self.send(output)
            sample, step = divmod(self.time_step - 1 - lag, job.period)
            if sample >= 0 and step < job.steps:
                values = getattr(self, "v", output) if is_readout else output
                offset = job.trace_offset(index, sample, step)
                _write(job.trace_file(index), offset, values.astype(np.int32, copy=False).T.tobytes())

    return Recorded


def _write(path: Path, offset: int, data: bytes) -> None:
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)
