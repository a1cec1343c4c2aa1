"""The measured baseline: the CNN and the SNN in torch on a CUDA GPU, read from NVML's energy counter."""

from toolchain.baseline.gpu import NoGpu, find_gpu

__all__ = ["NoGpu", "find_gpu"]
