"""The two ways a command fails, each told in one line with the cause and the cure."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """The user's files, settings or arguments are at fault. Exit status 2."""


class RunError(Exception):
    """The input was fine and the work could not be finished. Exit status 1."""


def nearest(name: str, choices: Iterable[str]) -> str:
    """The choice that `name` was most likely meant to be."""
    by_folded = {choice.casefold(): choice for choice in choices}
    return by_folded[get_close_matches(name.casefold(), by_folded, n=1, cutoff=0)[0]]
