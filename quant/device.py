"""Selects the device and the floating-point type for training."""

import torch


def select_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def select_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` has it natively. Emulated, it is 10 times slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if is_native else torch.float32


def create_autocast(device: torch.device, enabled: bool) -> torch.autocast:
    is_native = select_dtype(device) == torch.bfloat16
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and is_native)
