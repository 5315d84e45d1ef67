"""What `cuwheel index` did to a package index. The field names are those of the JSON output."""

from dataclasses import dataclass, field


@dataclass
class IndexUpdate:
    """An index after a run, with the file names of the wheels that the run changed."""

    folder: str
    wheels: int  # how many it lists
    indexes: list[str] = field(default_factory=list)  # the subfolders that installers take as an index
    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    yanked: list[str] = field(default_factory=list)
    unyanked: list[str] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)  # their links lead to another place, for the same bytes

    @property
    def changes(self) -> dict[str, list[str]]:
        """Return the changed wheels, by what was done to them."""
        return {
            "added": self.added,
            "replaced": self.replaced,
            "moved": self.moved,
            "removed": self.removed,
            "yanked": self.yanked,
            "unyanked": self.unyanked,
        }
