"""Parse the key `container` of a matrix file, which names the image that a job runs in.

Its value is the image alone, a table, or `none` for the machine itself. A `YamlValue` is a piece of the file that knows
its line, for error messages. A matrix file is the YAML file that lists a project's builds and tests. A container's
`options` are more arguments for `docker create`, and its `interpreter` is the Python that runs cuwheel in it.
"""

import re

from cuwheel.plan.matrix_spec import Container
from cuwheel.plan.yaml_values import YamlValue

CONTAINER_KEYS = ("image", "options", "interpreter")
_IMAGE = re.compile(r"[A-Za-z0-9{][A-Za-z0-9_.:/@{}-]*")  # the braces are for placeholders such as {cuda}
_USABLE_INTERPRETER = re.compile(r"[^\s{}]+")  # it becomes part of a step's `shell`
_MANYLINUX_INTERPRETER = "/opt/python/cp312-cp312/bin/python"  # such an image's own python3 is too old, or absent


def parse_container(value: YamlValue | None) -> Container | None:
    """Return the container that a value names, or None if the key is left out or blank."""
    if value is None or value.is_null:
        return None
    table = {"image": value}  # the short form
    if value.is_table:
        table = value.as_table(CONTAINER_KEYS)
    if "image" not in table:
        raise value.make_error("it needs an `image`")
    image = table["image"].as_text()
    if image.lower() == "none":
        return Container()
    if not _IMAGE.fullmatch(image):
        raise table["image"].make_error(f"{image!r} is not the name of an image; give one such as debian:11")

    options = ""
    if "options" in table:
        options = " ".join(option.as_text() for option in table["options"].as_list())
    interpreter = "python3"
    if "manylinux" in image:
        interpreter = _MANYLINUX_INTERPRETER
    if "interpreter" in table:
        interpreter = parse_interpreter(table["interpreter"])
    return Container(image, options, interpreter)


def parse_interpreter(value: YamlValue) -> str:
    """Return the command of the Python that is to run cuwheel."""
    interpreter = value.as_text()
    if not _USABLE_INTERPRETER.fullmatch(interpreter):
        raise value.make_error("GitHub cannot start a Python whose path holds a space or a brace")
    return interpreter
