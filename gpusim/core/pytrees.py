"""The tensors in a function's arguments or results, however deep in tuples, lists and dicts."""

from typing import Any

import torch
from gpusim.core.memory import span
from gpusim.core.poison import bits
from torch.utils._pytree import tree_leaves, tree_map_only

_ALIGNMENT = 128  # elements; no kernel cares about more


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def real_tensors_in(value: Any) -> list[torch.Tensor]:
    """The tensors in `value`, detached. Complex ones are seen as pairs of floats."""
    found = (x.detach() for x in tensors_in(value))
    return [(torch.view_as_real(x.resolve_conj()) if x.is_complex() else x) for x in found]


def copied(values: Any) -> Any:
    """`values` with a copy of each tensor, which keeps its strides and its alignment."""

    def copy_of(x: torch.Tensor) -> torch.Tensor:
        if not x.numel():
            return x.detach().clone().requires_grad_(x.requires_grad)
        lead = x.storage_offset() % _ALIGNMENT
        memory = x.detach().as_strided((lead + span(x),), (1,), x.storage_offset() - lead).clone()
        return memory.as_strided(x.shape, x.stride(), lead).requires_grad_(x.requires_grad)

    return tree_map_only(torch.Tensor, copy_of, values)


def same_bits(one: Any, other: Any) -> bool:
    """Whether they hold tensors with the same shapes and bits."""
    ours, theirs = real_tensors_in(one), real_tensors_in(other)
    return len(ours) == len(theirs) and all(map(torch.equal, map(bits, ours), map(bits, theirs)))
