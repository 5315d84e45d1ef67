"""Which calls of a compiler count as a plain compile, which alone may be cached."""

from pathlib import Path

import pytest

from cuwheel.compiler_shim.command_line import parse_compile_call

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.mark.parametrize(
    ("command", "is_plain"),
    [
        ("gcc -c a.c -o b.c -DNAME=c.c -include d.c -MMD -MF e.c", True),
        ("gcc -c a.c -I/profile-pch/coverage", True),
        ("nvcc --compile a.cu --ptxas-options=-v -Xptxas -v --threads 4", True),
        ("nvcc -dc a.cu", True),
        ("gcc -c a.c -Winvalid-pch", True),
        ("gcc a.c -o a", False),
        ("gcc -c a.c b.c", False),
        ("gcc -c a.c -v", False),
        ("gcc -c a.c -march=native", False),
        ("gcc -c a.c -Wp,-MD,a.d", False),
        ("g++ -c a.cpp -Winvalid-pch -include all.h", False),
        ("g++ -x c++-header -c all.cxx", False),
        ("nvcc -dlink a.o b.o", False),
        ("nvcc -c a.cu --keep-dir=kept", False),
        ("nvcc -c a.cu -Xcompiler -fPIC,-fprofile-use", False),
        ("nvcc -c a.cu --compiler-options=-march=native", False),
        ("nvcc -c a.cu -Xcompiler=@more", False),
    ],
)
def test_only_one_source_to_one_object_with_no_other_input_is_plain(command, is_plain):
    compiler, *words = command.split()

    assert parse_compile_call(compiler, words, env={}).is_plain_compile == is_plain


def test_response_files_and_nvccs_variables_are_spelt_out():
    Path("includes.rsp").write_text('-I"/a b" -isystem=/c')
    words = ["--options-file", "includes.rsp", "-dc", "k.cu", "--generate-dependencies-with-compile"]

    call = parse_compile_call("nvcc", words, env={"NVCC_PREPEND_FLAGS": "-DFIRST", "NVCC_APPEND_FLAGS": "-O1"})

    assert call.words_without_outputs == [
        "nvcc",
        "-D",
        "FIRST",
        "-I",
        "/a b",
        "-isystem",
        "/c",
        "-rdc=true",
        "k.cu",
        "-O1",
    ]
    assert call.depfile == "k.d"  # where the compiler writes the list of the headers that it read


def test_a_response_file_with_doubtful_quoting_is_refused():
    Path("flags").write_text(r"-DNAME=\"a\"")

    with pytest.raises(ValueError, match="quoting"):
        parse_compile_call("gcc", ["@flags"], env={})
