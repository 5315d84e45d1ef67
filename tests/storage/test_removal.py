"""Test the removal of a folder with all that is in it. A tree with many branches is removed on several threads."""

import pytest

from cuwheel.storage.files import remove_tree

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


def make_tree(folder, branch_count):
    for number in range(branch_count):
        (folder / f"lib/{number}/inner").mkdir(parents=True)
        (folder / f"lib/{number}/inner/file").touch()
    return folder


def list_tree(folder):
    return sorted(folder.rglob("*"))


@pytest.mark.parametrize("branch_count", [1, 150])
def test_a_tree_is_removed_and_what_its_links_lead_to_is_not(tmp_path, branch_count):
    kept = make_tree(tmp_path / "kept", 150)
    before = list_tree(kept)
    tree = make_tree(tmp_path / "tree", branch_count)
    (tree / "link").symlink_to(kept / "lib")
    (tree / "lib/0/link").symlink_to(kept)
    (tree / "lib/0/inner").chmod(0o500)

    remove_tree(tree)

    assert not tree.exists()
    assert list_tree(kept) == before


def test_nothing_is_removed_through_a_link_to_a_big_tree(tmp_path):
    kept = make_tree(tmp_path / "kept", 150)
    before = list_tree(kept)
    (tmp_path / "link").symlink_to(kept)

    remove_tree(tmp_path / "link")

    assert list_tree(kept) == before
