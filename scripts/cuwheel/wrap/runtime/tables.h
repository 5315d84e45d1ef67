/* The tables that describe one wheel's wrapper: its CUDA majors, its libraries and the functions that it exports.
 *
 * generated_sources.py writes their contents as "tables.c", and their sizes as "sizes.h".
 *
 * A CUDA major is a major version of CUDA, such as 12. A `struct major` describes one, and its `number` holds the 12.
 * In the runtime's functions, an `int major` is an index into `majors`, and an `int library` is an index into
 * `libraries`. The VERSION macros are unrelated to those indexes: they work on the parts of any version number.
 *
 * The wrapper is the library that `cuwheel wrap` adds to a wheel, which opens CUDA's libraries at the first call.
 */
#pragma once
#include "sizes.h" /* MAJOR_COUNT, LIBRARY_COUNT and FUNCTION_COUNT, each at least 1 */

/* A version is packed into one number, so that versions compare as numbers do: 12.8.4 is 12008004. */
#define VERSION(major_part, minor_part, patch_part) ((major_part) * 1000000u + (minor_part) * 1000u + (patch_part))
#define VERSION_MAJOR(version) ((version) / 1000000u)
#define VERSION_MINOR(version) ((version) / 1000u % 1000u)
#define VERSION_PATCH(version) ((version) % 1000u)

/* A set of libraries has one bit for each index into `libraries`. */
typedef unsigned library_set;
#define LIBRARY_BIT(library) (1u << (library))
#define ALL_LIBRARIES (~0u)
#define FIRST_LIBRARY(set) __builtin_ctz(set) /* of a set that is not empty */
#define FOR_EACH_LIBRARY(library, set)                        \
    for (int library = 0; library < LIBRARY_COUNT; library++) \
        if ((set) & LIBRARY_BIT(library))

/* The values of `function.library` for a function that is in none of `libraries`. */
enum {
    IN_DRIVER = LIBRARY_COUNT,
    IN_CUDART,     /* CUDA's runtime library, which is linked into the wrapper statically */
    IN_NO_LIBRARY, /* the placeholder in a table that would be empty */
};

/* A CUDA major that the wheel can run on. */
struct major {
    int number;                /* such as 12 */
    const char *pip_arguments; /* what to give `pip install` to get its libraries */
};

/* A library as one CUDA major ships it. */
struct variant {
    const char *soname;       /* its file name, or NULL if this major has no such library */
    const char *pip_folder;   /* where NVIDIA's package puts it, below site-packages */
    unsigned min_version;     /* the library's own version must be at least this, */
    unsigned version_limit;   /* and less than this */
    library_set dependencies; /* what it may link, directly or not */
};

/* From `first_version` of a library on, that library belongs to the CUDA release `cuda_version`. */
struct release {
    unsigned first_version;
    unsigned cuda_version;
};

/* A CUDA library that the wheel calls, or that a called library links. */
struct library {
    /* The name of the function that gives the library's version. */
    const char *version_function;
    /* If true, that function gives one part of the version per call, as cublasGetProperty does. If false, it stores the
     * first two parts through two pointers, as nvrtcVersion does.
     */
    bool version_is_property;
    /* The file name of a companion, a second library that this one opens at run time, or NULL. It is a printf format
     * that takes the first two parts of this library's version, as in "libnvrtc-builtins.so.%u.%u".
     */
    const char *companion_format;
    /* It must come from the same folder as its first dependency. cuBLAS, for example, must be beside cuBLASLt. */
    bool beside_dependency;
    /* The wheel calls it directly. If false, it is here only because another library links it. */
    bool imported;
    /* This library, and all the libraries that must come from the same CUDA major as it does. */
    library_set group;
    /* The libraries whose compiled code it reads, as nvJitLink reads NVRTC's. Its CUDA release must not be older than
     * theirs.
     */
    library_set not_older_than;
    /* Maps its versions to CUDA's, oldest first and ended by a row of zeros. NULL if its versions equal CUDA's. */
    const struct release *releases;
    /* The library in each CUDA major, in the order of `majors`. */
    struct variant variants[MAJOR_COUNT];
};

/* A function that the wheel imports and the wrapper exports. */
struct function {
    const char *symbol;         /* as the wheel imports it */
    const char *symbol_version; /* the ELF symbol version of that import */
    const char *name;           /* as the library defines it */
    int library;                /* an index into `libraries`, or one of the IN_ values above */
    bool weak;                  /* the import is weak, so a library need not have it */
    void *fallback;             /* called instead if the library or the function is absent */
};

extern const char project[];                          /* the wheel's name, with which each message begins */
extern const struct major majors[MAJOR_COUNT];        /* newest first */
extern const struct library libraries[LIBRARY_COUNT]; /* each after its dependencies */
extern const struct function functions[FUNCTION_COUNT];
