"""The baseline: the CNN and the SNN in torch on a CUDA GPU, measured, beside the analytical figures."""

from toolchain.baseline.comparison import baseline

__all__ = ["baseline"]
