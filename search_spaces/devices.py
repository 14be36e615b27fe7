"""Workarounds for the known faults of torch on CUDA and MPS devices. None of them changes what the CPU computes.

A batch of maps [batch, channels, height, width] can lie in memory channels-first, which is torch's default, or
channels-last. Most operations pass the layout of their inputs, and of their weights, on to their outputs.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

_LAYOUT_SENSITIVE = {"batch_norm", "avg_pool2d", "max_pool2d", "adaptive_avg_pool2d", "adaptive_max_pool2d"}


def in_fast_layout(maps: Tensor) -> Tensor:
    """Return ``maps`` channels-last on the CPU, whose kernels read that layout, and channels-first on a GPU."""
    return maps.contiguous(memory_format=torch.channels_last if maps.is_cpu else torch.contiguous_format)


def contiguous_on_gpu(tensor: Tensor) -> Tensor:
    """Return ``tensor`` as it is on the CPU, and in torch's default layout on a GPU."""
    return tensor if tensor.is_cpu else tensor.contiguous()


def recomputed(function: Callable[..., Tensor], x: Tensor, *arguments: Any) -> Tensor:
    """Call a function with gradient checkpointing, which computes its activations again in the backward pass.

    On MPS the activations are kept instead. Torch does not restore that device's random state, so the second pass
    would draw other dropout masks and give wrong gradients (pytorch#194478).

    Args:
        function: The function to call.
        x: Its first argument, whose device decides.
        *arguments: Its other arguments.
    """
    return function(x, *arguments) if x.is_mps else checkpoint(function, x, *arguments, use_reentrant=False)


def limit_checkpointing(model: nn.Module, x: Tensor) -> None:
    """Switch off a Transformers ``model``'s own gradient checkpointing if its input ``x`` is on MPS.

    The reason is that of ``recomputed``.
    """
    if x.is_mps:
        for module in model.modules():
            if getattr(module, "gradient_checkpointing", False):
                module.gradient_checkpointing = False  # type: ignore[assignment]


def avoiding_faults(device: torch.device) -> AbstractContextManager[Any]:
    """Return a context in which a forward pass on ``device`` stays clear of torch's faulty operations.

    It works on the calls to torch, so it also covers networks from timm, NNI, Transformers and plug-ins.
    """
    faulty = device.type == "mps" or (device.type == "cuda" and torch.__version__ < "2.14")
    return _Detours() if faulty else nullcontext()


class _Detours(TorchFunctionMode):
    """Gives pooling and batch norm channels-first tensors, and writes out attention with dropout on MPS.

    In channels-last, the gradient of padded average pooling is wrong on CUDA before torch 2.14 (pytorch#188344), and
    those of pooling and batch norm are wrong on MPS (pytorch#175189, pytorch#175190). When no input needs a gradient,
    attention on MPS ignores its dropout or raises an error, depending on the version (pytorch#184126).
    """

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "scaled_dot_product_attention":
            return _attention(*args, **kwargs)
        if name not in _LAYOUT_SENSITIVE:
            return func(*args, **kwargs)
        args, kwargs = tree_map_only(Tensor, _channels_first, (args, kwargs))
        result = func(*args, **kwargs)
        if result.requires_grad:
            result.register_hook(lambda gradient: None if gradient is None else _channels_first(gradient))
        return result


def _channels_first(tensor: Tensor) -> Tensor:
    return tensor.contiguous() if tensor.dim() == 4 else tensor


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Compute ``scaled_dot_product_attention``, in elementary operations if it has dropout and runs on MPS."""
    if not (dropout_p and query.is_mps):
        return F.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    if enable_gqa:
        key, value = (part.repeat_interleave(query.shape[-3] // part.shape[-3], -3) for part in (key, value))
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if attn_mask is not None:
        scores = scores.where(attn_mask, -math.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
    blind = scores.isneginf().all(-1, keepdim=True)  # a query that may see no key reads zeros, as in torch
    return F.dropout(scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0), dropout_p) @ value
