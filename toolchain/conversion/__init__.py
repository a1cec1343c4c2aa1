"""CNNs to spiking networks. See docs/conversion.md."""

from toolchain.conversion.converter import Conversion, convert
from toolchain.conversion.evaluation import Evaluation, evaluate
from toolchain.conversion.options import Options

__all__ = ["Conversion", "Evaluation", "Options", "convert", "evaluate"]
