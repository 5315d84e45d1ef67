/* What the wrapper's runtime needs on Linux: the C library's headers, and the names and folders of this system.
 *
 * windows/system.h defines the same macros.
 *
 * The wrapper is the library that `cuwheel wrap` adds to a wheel, which opens CUDA's libraries at the first call.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define SLASH "/"
#define PATH_SEPARATOR ":"
#define DRIVER_NAME "libcuda.so.1"

/* Where libraries are kept below the root of a CUDA toolkit, and below that of a conda environment. */
#define TOOLKIT_SUBFOLDERS "lib64", "lib"
#define CONDA_SUBFOLDERS "lib"
#define LIBRARIES_SPAN_SUBFOLDERS false /* the first that exists has them all */

/* What messages call the places in which the loader looks for a bare name. */
#define SYSTEM_PLACE_NAME "the system's library path"

/* $PATH is for programs alone, so a search needs no room for a copy of it. */
#define PATH_HAS_LIBRARIES false
#define WINDOWS_PATH_SIZE 1 /* the size of the array for that copy, which C does not let be empty */
