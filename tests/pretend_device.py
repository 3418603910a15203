"""A GPU that is not there. Its tensors lie on the CPU, and it refuses what CUDA would: mixing them with host ones."""

import weakref
from contextlib import contextmanager

import torch
from pytorch_lightning.accelerators import CUDAAccelerator
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

GPU, HOST = torch.device("cuda", 0), torch.device("cpu")
MAY_MIX = {
    "copy_",
    "__set__",
    "_has_compatible_shallow_copy_type",
    "grad",
    "backward",
    "_pack_padded_sequence",
}
MAY_MIX |= {"_pad_packed_sequence"}
RECURRENT = {"lstm", "gru", "rnn_relu", "rnn_tanh"}
READING = {"item", "tolist", "__float__", "__int__", "__bool__"}


def tensors_in(values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


class PretendDevice(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.storages = weakref.WeakSet()
        self.waits = 0
        """How often the host has read a value of the device."""

    def holds(self, tensor):
        with torch._C.DisableTorchFunction():
            return tensor.untyped_storage() in self.storages

    def placed(self, tensor, device):
        with torch._C.DisableTorchFunction():
            (self.storages.add if device.type == "cuda" else self.storages.discard)(tensor.untyped_storage())
        return tensor

    def device_of(self, tensor):
        return GPU if self.holds(tensor) else HOST

    def moved(self, x, *arguments, copy=False, **options):
        if arguments and isinstance(arguments[0], torch.Tensor):
            arguments = self.device_of(arguments[0]), arguments[0].dtype
        device, dtype, _, layout = torch._C._nn._parse_to(*arguments, **options)
        device = device or self.device_of(x)
        copy = copy or device.type != self.device_of(x).type
        return self.placed(
            x.to(dtype=dtype or x.dtype, copy=copy, memory_format=layout or torch.preserve_format), device
        )

    def require_one_device(self, name, arguments, options):
        is_indexing = name in ("__getitem__", "__setitem__") and self.holds(arguments[0])
        if name.partition(".")[0] in MAY_MIX or is_indexing:
            return
        is_packed = (
            name in RECURRENT
            and isinstance(arguments[1], torch.Tensor)
            and not arguments[1].is_floating_point()
        )
        given = tensors_in((arguments[:1], arguments[1 + is_packed :], options))
        if any(map(self.holds, given)):
            assert name not in ("numpy", "__array__"), "a tensor on the device was read as an array"
            assert all(self.holds(each) or not each.ndim for each in given), (
                f"`{name}` was given mixed devices"
            )
            self.waits += name in READING

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = dict(options or {}), getattr(function, "__name__", "")
        if name == "__get__" and function.__self__.__name__ == "device":
            return self.device_of(arguments[0])
        if name in ("to", "cpu"):
            return self.moved(*arguments, *[HOST] * (name == "cpu"), **options)
        if name != "_parse_to" and options.get("device") is not None:
            made = function(*arguments, **options | {"device": HOST})
            return self.placed(made.clone(), torch.device(options["device"]))
        self.require_one_device(name, arguments, options)
        result = function(*arguments, **options)
        if name.startswith(("new_", "_pad_packed")) and self.holds(arguments[0]):
            self.placed(tensors_in(result)[0], GPU)
        return result


class Contagion(TorchDispatchMode):
    """What is computed from the device's tensors lies on it, in backward passes too."""

    def __init__(self, device):
        super().__init__()
        self.device = device

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        with torch._C.DisableTorchFunction():
            given = tensors_in((arguments, options))
            if any(map(self.device.holds, given)):
                is_backward = torch._C._current_graph_task_id() >= 0
                if is_backward and function is torch.ops.aten.copy_.default:
                    self.device.placed(result, GPU)  # torch made it where the gradient really lies
                storages = {id(each.untyped_storage()) for each in given}
                for tensor in tensors_in(result)[: 1 if "pack_padded" in str(function) else None]:
                    if id(tensor.untyped_storage()) not in storages:
                        self.device.placed(tensor, GPU)
        return result


@contextmanager
def pretending(monkeypatch):
    def nothing(*_):
        pass

    device = PretendDevice()
    monkeypatch.setattr(
        "trainer.inference.hardware._choose_device",
        lambda train, rank: HOST if train.accelerator == "cpu" else GPU,
    )
    monkeypatch.setattr(torch.cuda, "default_generators", (torch.default_generator,))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**30, 2**30))
    monkeypatch.setattr(torch.backends.cudnn, "is_available", lambda: True)
    monkeypatch.setattr(CUDAAccelerator, "is_available", staticmethod(lambda: True))
    monkeypatch.setattr(CUDAAccelerator, "parse_devices", staticmethod(lambda _: [0]))
    for method in ("setup_device", "setup", "teardown"):
        monkeypatch.setattr(CUDAAccelerator, method, nothing)
    with Contagion(device), device:
        yield device
