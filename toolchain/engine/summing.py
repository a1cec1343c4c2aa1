"""The operations that make a layer's drive from its projections."""

from collections.abc import Callable, Iterator

from toolchain.engine.operation import OPEN, Operation
from toolchain.engine.plan import Link, Stage
from toolchain.engine.synapses import depthwise
from toolchain.engine.synapses.bundle import Bundle, Source, is_depthwise
from toolchain.engine.synapses.routes import Route
from toolchain.engine.synapses.staging import Staged, digits
from toolchain.engine.tiles import Target, Tiling, clear_drive, round_drive_down


class Summing:
    """For one program, in which projections that see a source alike share its staged form."""

    def __init__(self, source_of: Callable[[Link], Source], span: int, threads: int) -> None:
        self._source_of, self._span, self._threads = source_of, span, threads
        self.routes: list[tuple[Route, Stage]] = []  # each with its source
        self._staged: dict[tuple, Staged] = {}
        self._in_loop = False

    def operations(
        self, stage: Stage, tiling: Tiling, cells: int, in_loop: bool
    ) -> tuple[list[Staged], list[Operation]]:
        """The sources to be staged first, and what each tile of so many cells then runs."""
        known, self._in_loop = len(self._staged), in_loop
        operations = [*self._for_tile(stage, tiling, cells)]
        return [*self._staged.values()][known:], operations

    def _for_tile(self, stage: Stage, tiling: Tiling, cells: int) -> Iterator[Operation]:
        adds = stage.form.ports > 1 or len(stage.links[0].bundles[0].outputs) < tiling.channels
        if adds or stage.size < stage.padded:
            yield Operation(clear_drive, tiling, stage.form.ports, 0 if adds else stage.size)
        for link in stage.links:
            for bundle in link.bundles:
                offset = link.projection.port * tiling.port_stride + bundle.outputs.start
                yield from self._sums(link, bundle, Target(tiling, offset, int(adds)), cells)
                adds = True
            # The last projection's fractions are dropped as the neurons read the drive.
            if stage.form.rounding == "down" and link.projection.exponent < 0 and link is not stage.links[-1]:
                yield Operation(round_drive_down, tiling, stage.scales.dropped_bits)

    def _sums(self, link: Link, bundle: Bundle, target: Target, cells: int) -> Iterator[Operation]:
        source, view = self._source_of(link), bundle.view
        if is_depthwise(link.projection):
            yield depthwise.operation(bundle, source, target)
            return
        route = Route(bundle, source.bounds.times(view.members), cells).quickest(link.source.rate)
        self.routes.append((route, link.source))
        for digit in digits(source, view):
            key = link.source, link.is_loop, view, route.way, digit.shift
            if key not in self._staged:
                # In a loop, a source can grow and open the gate between its staging and the sums.
                always = digit._replace(gate=OPEN) if self._in_loop else digit
                self._staged[key] = route.way.stage(source, view, always, self._span, self._threads)
            staged = self._staged[key]
            for kernel, weights, shift in route.way.sums(bundle, route.bounds, staged, cells):
                if shift + digit.shift < 32:  # anything more wraps to zero
                    read = staged.contents, staged.origins, shift + digit.shift
                    yield Operation(kernel, target, *read, *weights, gate=digit.gate)
                    target = target._replace(adds=1)
