"""The device that runs the networks, and fast low-precision arithmetic where it has that."""

import functools
import warnings

import torch
import torch.nn.functional as F

from .errors import InputError, Notice

LEAST_FREE_BYTES = 2 * 2**30  # of a card, for the networks and their work


def usable_device(name: str | torch.device | None) -> torch.device:
    """By default, a GPU if there is one. One that is too old or too small gives way to the CPU, with a Notice."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        if name:
            torch.empty(0, device=device)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise InputError(f'The device "{name}" cannot be used here: {_first_line(error)}') from error
    if device.type != "cpu" and (fault := _fault(device)):
        warnings.warn(f'The CPU is used, because the device "{device}" {fault}.', Notice, stacklevel=3)
        return torch.device("cpu")
    return device


def _fault(device: torch.device) -> str | None:
    try:
        probe = torch.ones(1, 1, 4, 4, device=device)
        F.conv2d(probe, probe).item()  # a card that is too old allocates, and fails at its first kernel
        if device.type == "cuda" and (free := torch.cuda.mem_get_info(device)[0]) < LEAST_FREE_BYTES:
            return f"has {free / 2**30:.1f} GB free, and needs {LEAST_FREE_BYTES >> 30}"
    except RuntimeError as error:
        return f"cannot compute ({_first_line(error)})"
    return None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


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
