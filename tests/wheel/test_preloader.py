"""Test inserting the import of the preloader into a package's source code.

The preloader, `_cuwheel_preload`, is a generated module that loads libraries by their full paths. Only the docstring
and `__future__` imports may come before it.
"""

import ast

import pytest

from cuwheel.wheel import preloader

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.mark.parametrize(
    "source",
    [
        b"",
        b"# a comment",
        b'"""Doc."""',
        b'\xef\xbb\xbf"""Doc."""\r\nx = 1\r\n',  # a byte order mark, and Windows line ends
        b"#!/usr/bin/python\n# coding: latin-1\nx = '\xe9'\n",  # the first two lines must stay first
        b'"""Doc."""; x = 1\n',  # code on the docstring's line
        # The import must go after `__future__`, and before the decorator.
        b"from __future__ import (\n    annotations,\n)\n@staticmethod\ndef f(): ...\n",
    ],
)
def test_the_preloader_is_the_first_statement_and_disturbs_nothing(source):
    before = ast.parse(source)

    after = ast.parse(preloader.insert_import(source, "x.py"))

    position = next(index for index, node in enumerate(after.body) if "_cuwheel_preload" in ast.dump(node))
    for earlier in after.body[:position]:
        assert isinstance(earlier, ast.Expr) or earlier.module == "__future__"
    assert ast.get_docstring(after) == ast.get_docstring(before)
    del after.body[position]
    assert ast.dump(after) == ast.dump(before)
