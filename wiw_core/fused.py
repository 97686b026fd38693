"""Compile small pointwise functions into single kernels, where that works."""

import functools
import importlib.util
import logging
from collections.abc import Callable
from typing import Any, ParamSpec

import torch
from torch import Tensor

P = ParamSpec("P")
log = logging.getLogger(__name__)

# The devices on which compiling is tried. It needs Triton, which Windows installs lack.
COMPILED_DEVICES = {"cuda"} if importlib.util.find_spec("triton") else set()
MIN_COMPILED_ELEMENTS = 2**20  # elements; below this a compile never earns its time back
# One seed must give one result. So the compiler may not choose among kernels by timing them, nor give up, as it does
# by default, once earlier jobs in the same process have brought a function eight forms of arguments.
UNTIMED: dict[str, Any] = {"triton.autotune_pointwise": False, "dynamic_scale_rblock": False}
MAX_COMPILED_FORMS = 256


def agrees(fast: Tensor, plain: Tensor, dtype: torch.dtype) -> bool:
    """Whether two results differ by no more than rounding in `dtype`."""
    tolerance = max(2 * torch.finfo(dtype).eps, 1e-4)
    return fast.shape == plain.shape and bool((fast.float() - plain.float()).norm() <= tolerance * plain.float().norm())


def _signature(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.device, value.dtype, value.shape
    return tuple(map(_signature, value)) if isinstance(value, (list, tuple)) else value


def fused(plain: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Run a pure function, whose first argument is a tensor, through `torch.compile`.

    Each new form of arguments runs both ways first. The compiled one stays only if it agrees.
    """
    chosen: dict[Any, Callable[P, Tensor]] = {}

    def choose(device: torch.device, *args: P.args, **kwargs: P.kwargs) -> Callable[P, Tensor]:
        expected = plain(*args, **kwargs)
        try:
            fast = torch.compile(plain, dynamic=True, options=UNTIMED)
            with importlib.import_module("torch._dynamo").config.patch(cache_size_limit=MAX_COMPILED_FORMS):
                found = fast(*args, **kwargs)
            if not agrees(found, expected, expected.dtype):
                log.warning("Compiled %s disagrees with the plain one and is not used.", plain.__name__)
                return plain
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # compilers fail in many ways, and none of them should stop a render
            log.info("torch.compile does not work here (%s); running uncompiled.", type(error).__name__)
            COMPILED_DEVICES.discard(device.type)
            return plain
        return fast

    @functools.wraps(plain)
    def call(*args: P.args, **kwargs: P.kwargs) -> Tensor:
        first: Any = args[0]
        if first.device.type not in COMPILED_DEVICES or first.numel() < MIN_COMPILED_ELEMENTS:
            return plain(*args, **kwargs)
        key = _signature((args, tuple(kwargs.items())))
        if key not in chosen:
            chosen[key] = choose(first.device, *args, **kwargs)
        return chosen[key](*args, **kwargs)

    return call
