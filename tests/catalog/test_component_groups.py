"""Test the groups: names that stand for several components of a CUDA toolkit, such as cuBLAS and cuFFT.

A component is a part of the toolkit that can be installed by itself. A group's member may itself be a group.
`WantedComponents.of` reads the names that a user gave, and its `names` are the components that they stand for.
"""

import pytest

from cuwheel.catalog.components import WantedComponents, canonical_component
from cuwheel.catalog.tables import load_table

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
GROUPS = load_table("toolkit")["groups"]


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize("spelling", ["{}", "cuda-{}", "cuda-{}-dev-12-6"])
def test_a_group_is_known_by_each_of_its_spellings(group, spelling):
    wanted = WantedComponents.of([spelling.format(group)])

    assert wanted.groups == (group,)
    assert set(GROUPS[group]) - GROUPS.keys() <= set(wanted.names)


def test_every_member_of_a_group_is_listed_by_its_canonical_name():
    members = {member for members in GROUPS.values() for member in members}

    assert [member for member in members if canonical_component(member) != member] == []
