"""A pretend GPU: CPU tensors that carry a mark, and refuse what the tensors of CUDA or MPS would refuse."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("mps")
INDEXING, MAY_MIX = {"__getitem__"}, {"copy_", "_has_compatible_shallow_copy_type", "__set__"}


def on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "on_gpu")


class PretendGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        marked = any(map(on_gpu, tensors))
        if function == torch.Tensor.device.__get__:
            return GPU if marked else torch.device("cpu")
        if name == "_parse_to":
            return function(*args, **kwargs)
        assert not (marked and name in ("numpy", "__array__")), "numpy cannot read a GPU's tensor"
        asked = [str(a) for a in (*args[1:], kwargs.get("device")) if isinstance(a, torch.device | str)]
        if name == "cpu" or (name == "to" and {"cpu", "mps"} & set(asked)):
            marked = "mps" in asked
            result = args[0].to(next((a for a in args if isinstance(a, torch.dtype)), args[0].dtype), copy=True)
        else:
            if kwargs.get("device") is not None:
                marked, kwargs["device"] = "mps" in asked, "cpu"
            elif name not in MAY_MIX and not (name in INDEXING and on_gpu(tensors[0])):
                assert all(on_gpu(t) == marked or t.dim() == 0 for t in tensors), f"{name} mixes devices"
            result = function(*args, **kwargs)
        for leaf in tree_leaves(result):
            if marked and isinstance(leaf, torch.Tensor):
                assert leaf.dtype != torch.float64, f"{name} makes float64, which MPS lacks"
                leaf.untyped_storage().on_gpu = True
        return result
