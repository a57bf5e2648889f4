"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the place, the value and the fix; the CLI prints it and exits 2."""


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or else lists the first few."""
    names = list(valid)
    by_lower = {candidate.lower(): candidate for candidate in names}
    if nearest := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else '.'}"
