"""The device to compute on, and fast low-precision arithmetic where it has that."""

import functools

import torch

from .errors import InputError


def usable_device(name: str | torch.device | None) -> torch.device:
    """By default, a GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=device)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise InputError(f'The device "{name}" cannot be used here: {str(error).splitlines()[0]}') from error
    return device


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
