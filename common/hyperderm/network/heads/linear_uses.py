"""Finding out whether some code reads a tensor only through linear layers."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves


class LinearUses(TorchFunctionMode):
    """A context that watches what is done with `watched`."""

    def __init__(self, watched: Tensor) -> None:
        super().__init__()
        self._watched = watched
        self._weights: dict[Tensor, None] = {}
        self._has_other_use = False

    def weights(self) -> list[Tensor]:
        """Of the trained linear layers that took it. None of them if anything else did too."""
        return [] if self._has_other_use else list(self._weights)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if any(each is self._watched for each in tree_leaves((args, kwargs))):
            weight = args[1] if func is linear and len(args) > 1 else None
            if isinstance(weight, nn.Parameter) and weight.requires_grad:
                self._weights[weight] = None
            elif result is not self._watched:  # as idle dropout returns it
                self._has_other_use |= any(isinstance(x, Tensor) for x in tree_leaves(result))
        return result
