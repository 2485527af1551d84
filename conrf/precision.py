"""Fast low-precision arithmetic, on the hardware that has it."""

import functools

import torch


@functools.cache
def fast_dtype(device: torch.device | str) -> torch.dtype:
    """bfloat16 where `device` computes it natively; elsewhere it is emulated and slower than float32."""
    kind = torch.device(device).type
    if kind == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = kind == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def fast_math(device: torch.device | str) -> torch.autocast:
    """A context in which convolutions and matrix products on `device` run in `fast_dtype`."""
    return torch.autocast(torch.device(device).type, torch.bfloat16, enabled=fast_dtype(device) == torch.bfloat16)
