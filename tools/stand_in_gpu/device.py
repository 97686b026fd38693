"""The device itself, on torch's experimental API for backends written in Python.

Registering it cannot be undone and affects all of torch, so it needs a process of its own.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import backend_registration

from .kernels import compute
from .limits import Call, Limits

NAME = "standin"
TESTED_TORCH = "2.14"
CPU = torch.device("cpu")
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
# These may be given no tensor that is on the device, so torch finds them by their `device` argument.
FACTORIES = (
    *("empty", "empty_strided", "zeros", "ones", "full", "eye", "scalar_tensor", "arange", "linspace"),
    *("rand", "randn", "randint", "randperm", "tril_indices", "triu_indices", "_to_copy"),
)
ACROSS_DEVICES = {"copy_", "is_same_size", "_has_compatible_shallow_copy_type"}
WITH_CPU_INDICES = {"index", "index_put", "index_put_", "_index_put_impl_"}
WITHOUT_CPU_SCALARS = {"cat", "stack"}

_plain_data: Any = torch._C.TensorBase.data
_libraries: list[torch.library.Library] = []  # kernels stay registered only while their library lives


def why_unavailable() -> str:
    """Empty if this torch can host the device."""
    if torch.__version__ >= TESTED_TORCH:
        return ""
    return f"the stand-in GPU needs torch {TESTED_TORCH} or newer, and this is {torch.__version__}"


class DeviceTensor(Tensor):
    """Says that it is on the device, and keeps its values in a CPU tensor."""

    on_cpu: Tensor
    limits: Limits
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls: type["DeviceTensor"], on_cpu: Tensor) -> "DeviceTensor":
        layout = on_cpu.shape, on_cpu.stride(), on_cpu.storage_offset()
        with torch._C._InferenceMode(on_cpu.is_inference()):  # the public wrapper costs as much as a small operator
            tensor = Tensor._make_wrapper_subclass(cls, *layout, dtype=on_cpu.dtype, device=torch.device(NAME, 0))
        tensor.on_cpu = on_cpu
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if not all(kind in (cls, Tensor, torch.nn.Parameter) for kind in types):
            return NotImplemented  # the host's quantised tensors unpack themselves first
        return _run(operator, *args, **(kwargs or {}))

    # With these two, Module.to swaps a parameter for one of this class.
    def __tensor_flatten__(self) -> tuple[list[str], None]:
        return ["on_cpu"], None

    @staticmethod
    def __tensor_unflatten__(parts: dict[str, Tensor], *_: Any) -> "DeviceTensor":
        return DeviceTensor(parts["on_cpu"])

    def __repr__(self) -> str:  # type: ignore[override]
        return f"{self.on_cpu!r} on {self.device}"

    def __format__(self, spec: str) -> str:
        return format(self.on_cpu, spec)

    def tolist(self) -> Any:
        return self.on_cpu.tolist()

    def numpy(self, *, force: bool = False) -> Any:
        if not force:
            raise TypeError(f"can't convert {self.device} device type tensor to numpy. Use Tensor.cpu() first.")
        return self.cpu().numpy(force=True)


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def _for_cpu(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_for_cpu(item) for item in value]
    if isinstance(value, torch.device) and value.type == NAME:
        return CPU
    return value.on_cpu if isinstance(value, DeviceTensor) else value


def _for_device(value: Any, given: Sequence[Tensor]) -> Any:
    """An operator's result. One that is among the `given` tensors stays the same object, as in-place calls need."""
    if isinstance(value, (list, tuple)):
        return type(value)(_for_device(item, given) for item in value)
    if not isinstance(value, Tensor):
        return value
    for tensor in given:
        if _for_cpu(tensor) is value:
            if (tensor.shape, tensor.stride()) != (value.shape, value.stride()):
                _plain_data.__set__(tensor, DeviceTensor(value))
            return tensor
    return DeviceTensor(value)


def _require_one_device(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """As on CUDA, only indices and single numbers that are read may come from the CPU."""
    name = operator.overloadpacket.__name__
    checked = _tensors_in([args[0], *args[2:]] if name in WITH_CPU_INDICES else [*args, *kwargs.values()])
    written = kwargs.get("out", args[0]) if operator._schema.is_mutable else None
    for tensor in checked:
        if not isinstance(tensor, DeviceTensor) and (tensor.ndim or tensor is written or name in WITHOUT_CPU_SCALARS):
            raise RuntimeError(f"Expected all tensors to be on the same device, but found {NAME}:0 and cpu: {operator}")


@functools.cache
def _is_composite(operator: Any) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), COMPOSITE)


def _run(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    everything = [*args, *kwargs.values()]
    given = _tensors_in(everything)
    is_mixed = not all(isinstance(tensor, DeviceTensor) for tensor in given)
    target = next((each for each in everything if isinstance(each, torch.device)), None)
    # A composite operator's parts decide what may cross between devices. Those of einsum are matrix products.
    if (is_mixed or target or operator is torch.ops.aten.einsum.default) and _is_composite(operator):
        return operator._op_dk(COMPOSITE, *args, **kwargs)
    if is_mixed and not target and operator.overloadpacket.__name__ not in ACROSS_DEVICES:
        _require_one_device(operator, args, kwargs)
    arguments = _for_cpu(args)
    result = compute(operator, arguments, {name: _for_cpu(value) for name, value in kwargs.items()})
    if target and target.type != NAME:
        return result
    if not (is_mixed and operator is torch.ops.aten.copy_.default and not isinstance(args[0], DeviceTensor)):
        DeviceTensor.limits(Call(operator, arguments, _tensors_in(result)))
    return _for_device(result, given)


def _set_data(tensor: Tensor, value: Tensor) -> None:
    """`parameter.data = ...` moves a parameter between devices, which here also changes its class."""
    if isinstance(tensor, DeviceTensor) or isinstance(value, DeviceTensor):
        torch.utils.swap_tensors(tensor, torch.nn.Parameter(value, tensor.requires_grad))
    else:
        _plain_data.__set__(tensor, value)


class _Generator(torch.Generator):
    """Random numbers for the device come from a CPU generator."""

    def __new__(cls, device: torch.device | str = "cpu") -> "_Generator":
        return super().__new__(cls, _for_cpu(torch.device(device)))  # type: ignore[call-arg]

    def __init__(self, device: torch.device | str = "cpu") -> None:
        pass


def register(limits: Limits) -> torch.device:
    """Make the device, or change the limits of the one that this process already has."""
    if reason := why_unavailable():
        raise RuntimeError(reason)
    DeviceTensor.limits = limits
    if not _libraries:
        backend_registration._setup_privateuseone_for_python_backend(NAME)
        _libraries.append(library := torch.library.Library("aten", "IMPL"))
        for packet in (getattr(torch.ops.aten, name) for name in FACTORIES):
            for operator in (getattr(packet, overload) for overload in packet.overloads()):
                names = {argument.name for argument in operator._schema.arguments}
                if "device" in names and "names" not in names:
                    library.impl(operator, functools.partial(_run, operator), "PrivateUse1")
        Tensor.data = property(_plain_data.__get__, _set_data)  # type: ignore[assignment]
        torch.Generator = _Generator  # type: ignore[misc, assignment]
    return torch.device(NAME, 0)
