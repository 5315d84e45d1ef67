"""`cuwheel patch`: fix what `cuwheel check` finds, or make the edits that the user spells out."""

from cuwheel.patch.command import patch
from cuwheel.patch.explicit import ExplicitEdits
from cuwheel.patch.options import PatchOptions

__all__ = ["Explicit", "ExplicitEdits", "PatchOptions", "patch"]

Explicit = ExplicitEdits  # its name in earlier releases
