"""`torch.FloatTensor`, `torch.cuda.FloatTensor` and their kin, which name a device too."""

from typing import Any

import torch

from todevice.simulator.calls.handlers import as_device
from todevice.simulator.hardware.kinds import CUDA
from todevice.simulator.hardware.machine import Machine, running_machine
from todevice.simulator.patches import Original, Patches
from todevice.simulator.tracebacks import hidden

_KINDS = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")
_C_TYPES = {"float32": "float", "float64": "double", "float16": "c10::Half", "int64": "long int"}
_C_TYPES |= {"int32": "int", "int16": "short int", "int8": "signed char", "uint8": "unsigned char"}
_C_TYPES |= {"bfloat16": "c10::BFloat16"}


def _options(dtype: torch.dtype, device: object) -> str:
    name = str(dtype).removeprefix("torch.")
    return (
        f"TensorOptions(dtype={_C_TYPES.get(name, name)}, device={device}, layout=Strided, "
        "requires_grad=false (default), pinned_memory=false (default), memory_format=(nullopt))"
    )


def _require_cuda(legacy_type: type) -> None:
    if running_machine().kind is not CUDA:
        name = f"{legacy_type.__module__}.{legacy_type.__name__}"
        raise TypeError(f"type {name} not available. {CUDA.absent()}.")
    running_machine().gpu()


class LegacyType(type):
    on_cpu: Any
    dtype: torch.dtype
    is_cuda: bool

    @property
    def __name__(cls) -> str:  # type: ignore[override]
        return cls.__qualname__

    @property
    def device_type(cls) -> str:
        return CUDA.name if cls.is_cuda else "cpu"

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.on_cpu) and value.device.type == cls.device_type

    @hidden
    def __call__(cls, *args: Any, **kwargs: Any) -> torch.Tensor:
        source = args[0] if len(args) == 1 and isinstance(args[0], torch.Tensor) else None
        if source is not None and source.dim() and source.device.type != cls.device_type:
            wanted = _options(cls.dtype, cls.device_type)
            raise TypeError(f"expected {wanted} (got {_options(source.dtype, source.device)})")
        if not cls.is_cuda:
            if kwargs.get("device") is not None and Machine.running is not None:
                kwargs["device"] = as_device(kwargs["device"])
            with Patches() as patches:
                if Machine.running is not None:
                    patches.set(Machine.running, default_type_is_cuda=False)
                return cls.on_cpu(*args, **kwargs)
        _require_cuda(cls)
        named = kwargs.pop("device", None)
        device = as_device(CUDA.name if named is None else named)
        running_machine().warn_once(
            "The torch.cuda.*DtypeTensor constructors are no longer recommended. It's best to use "
            "methods such as torch.tensor(data, dtype=*, device='cuda') to create tensors."
        )
        if device.type != CUDA.name:
            raise RuntimeError(
                "legacy constructor expects device type: cuda but device type: "
                f"{device.type} was passed"
            )
        if all(isinstance(arg, (int, torch.Size)) for arg in args):
            size = args[0] if args and isinstance(args[0], torch.Size) else args or (0,)
            return torch.empty(size, dtype=cls.dtype, device=device)
        made = cls.on_cpu(*args, **kwargs)
        return made if made.is_cuda else made.to(device)


def _legacy_type(module: str, name: str) -> LegacyType:
    on_cpu = getattr(torch, name)
    members = {"on_cpu": on_cpu, "dtype": on_cpu.dtype, "layout": torch.strided}
    members |= {"is_cuda": module == "torch.cuda", "is_sparse": False}
    # C++ reads a legacy type by its dotted name, should one outlive the simulation.
    return LegacyType(
        f"{module}.{name}", (), members | {"__module__": module, "__qualname__": name}
    )


_TYPES = {
    module: {f"{kind}Tensor": _legacy_type(module.__name__, f"{kind}Tensor") for kind in _KINDS}
    for module in (torch, torch.cuda)
}


def _set_default_type(set_default_type: Original, tensor_type: Any) -> None:
    is_cuda = getattr(tensor_type, "is_cuda", False) is True
    if is_cuda:
        _require_cuda(tensor_type)
    set_default_type(getattr(tensor_type, "on_cpu", tensor_type))
    running_machine().default_type_is_cuda = is_cuda


@hidden
def _construct(cls: Any, /, *args: Any, **kwargs: Any) -> torch.Tensor:
    """Under a dispatch mode, C++ cannot give what it has made the type of a subclass."""
    made = torch._C.TensorBase.__new__(torch.Tensor, *args, **kwargs)
    with torch._C.DisableTorchFunction():
        return made.as_subclass(cls) if made.requires_grad else made._make_subclass(cls, made)


class _ForSubclasses:
    """`Tensor.__new__` itself has to stay torch's own, since the compiler knows it by identity."""

    def __get__(self, instance: Any, owner: type) -> Any:
        return torch._C.TensorBase.__new__ if owner is torch.Tensor else _construct


def install(patches: Patches) -> None:
    for module, types in _TYPES.items():
        patches.set(module, **types)
    patches.set(torch.Tensor, __new__=_ForSubclasses())
    patches.wrap(torch._C, "_set_default_tensor_type", _set_default_type)
