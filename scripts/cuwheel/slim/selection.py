"""Choose the images of a fatbin that the promised GPUs can use.

A fatbin holds "images" of the same kernels: machine code (SASS) for some architectures, and PTX, which the driver
compiles for the same or a later GPU. Of those that fit, the driver takes the one for the highest architecture, or `sm`.
An image with a suffix, such as `sm_90a` or `compute_100f`, fits only its own architecture or family.

The promised GPUs are those that the wheel must run on.
"""

from collections.abc import Collection

from cuwheel.binary.facts import Image, ImageKind
from cuwheel.catalog.gpus import Gpu


def choose_images(images: Collection[Image], promised: Collection[Gpu]) -> set[Image]:
    """Return the images to keep. That is all of them if none fits a promised GPU, since a fatbin may not be empty."""
    kept: set[Image] = set()
    for gpu in promised:
        kept |= _images_for(gpu, images)
    if not kept:
        return set(images)
    return kept | _ptx_for_later_gpus(images, max(gpu.sm for gpu in promised))


def _images_for(gpu: Gpu, images: Collection[Image]) -> set[Image]:
    """Return a GPU's best machine code and its best PTX."""
    fitting = {image for image in images if gpu.accepts(image.kind, image.sm, image.suffix)}
    machine_code = {image for image in fitting if image.kind == ImageKind.SASS}
    ptx = fitting - machine_code
    if not machine_code:
        return ptx  # all of it, since the best may be in a version that is too new for a user's driver
    return _highest(machine_code) | _highest(ptx)


def _ptx_for_later_gpus(images: Collection[Image], newest_promised: int) -> set[Image]:
    """Return the PTX that the driver would take for a GPU after the promised ones, also one that does not exist yet."""
    portable = {image for image in images if image.kind == ImageKind.PTX and not image.suffix}
    later = {image for image in portable if image.sm > newest_promised}
    return later | _highest(portable - later)


def _highest(images: set[Image]) -> set[Image]:
    """Return the images for the highest architecture. There may be several, such as `sm_90` and `sm_90a`."""
    highest = max((image.sm for image in images), default=0)
    return {image for image in images if image.sm == highest}
