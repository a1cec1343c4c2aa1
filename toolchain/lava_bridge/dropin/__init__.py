"""`lava.lib.dl.netx`, with an `hdf5.Network` that the engine runs.

    from toolchain.lava_bridge import dropin as netx      # in place of: from lava.lib.dl import netx

This imports Lava into the calling process. Lava's compiler runs every file in this folder.
"""

from toolchain.lava_bridge.compat import import_netx

_stock = import_netx()
blocks, modules, utils = _stock.blocks, _stock.modules, _stock.utils

from toolchain.lava_bridge.dropin import hdf5  # noqa: E402  (it imports Lava, which had to be adapted first)

__all__ = ["blocks", "hdf5", "modules", "utils"]
