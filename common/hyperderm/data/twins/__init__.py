"""Finding files that show the same photograph, or the same lesion nearly alike."""

from hyperderm.data.twins.search import Twins, find_twins

__all__ = ["Twins", "find_twins"]
