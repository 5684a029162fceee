"""Files of a backbone's weights."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import save
from timm.models import load_state_dict
from torch import Tensor

State = dict[str, Tensor]


def read_state(file: Path) -> State:
    """A `.safetensors` file, or one of PyTorch's, from which only tensors are loaded."""
    return dict(load_state_dict(str(file)))


def as_safetensors(state: Mapping[str, Tensor]) -> bytes:
    # Copies, since the format holds neither shared tensors nor channels-last ones.
    plain = torch.contiguous_format
    return save({name: each.clone(memory_format=plain) for name, each in state.items()})
