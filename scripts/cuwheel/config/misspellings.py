"""Find environment variables that were meant as settings, and set nothing.

Other CUWHEEL_* variables are in use, by cuwheel itself and by users' own scripts. So only a name that is nearly a
setting's counts.
"""

import difflib
from collections.abc import Iterable, Iterator

from cuwheel.config.option import options_of
from cuwheel.config.settings import Settings

_PREFIX = "CUWHEEL_"
_LEAST_LIKENESS = 0.8  # as difflib measures it; one wrong letter in five
_NOT_MISSPELT = ("CUWHEEL_PYTHON", "CUWHEEL_USE_CACHE")  # these are read by a build on Windows, and by a wrapped wheel


def describe_misspelt_variables(names: Iterable[str]) -> Iterator[str]:
    """Yield a warning for each of these variables' names that is nearly that of a setting."""
    options = {option.variable.removeprefix(_PREFIX): option for option in options_of(Settings).values()}
    for name in sorted(names):
        if not name.upper().startswith(_PREFIX) or name in _NOT_MISSPELT:
            continue
        word = name.upper().removeprefix(_PREFIX)
        for close_match in difflib.get_close_matches(word, options, n=1, cutoff=_LEAST_LIKENESS):
            option = options[close_match]
            if option.kind is None:  # it has no form as text, so no variable can set it
                yield f"the variable {name} has no effect; {option.key} can be set only in pyproject.toml"
            elif name != option.variable:
                yield f"the variable {name} has no effect; did you mean {option.variable}?"
