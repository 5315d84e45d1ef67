/* What the files of the wrapper's runtime share.
 *
 * The wrapper is a small shared library that `cuwheel wrap` puts into a wheel, and that the wheel's binaries link
 * instead of CUDA's libraries. It exports a trampoline for each function that they import. At a function's first call
 * it searches this machine for a suitable CUDA library, opens that, and points the trampoline at the real function.
 *
 * There are no locks, since one held across a load could deadlock against the loader's lock. A thread works out a
 * choice of libraries in private, and publishes it with one compare-and-swap.
 *
 * On Windows all the .c files are compiled as one, so no two may have a static function of the same name.
 *
 * A `library` is an index into the table `libraries`, and a `major` is an index into `majors`, the CUDA major versions
 * that the wheel supports. The environment variable CUWHEEL_USE lets the user force a major, or the folders to search.
 *
 * tables.h declares those tables and their types. A `variant` is a library as one major ships it, a `function` is one
 * that the wrapper exports, and a `library_set` has a bit for each library.
 */
#pragma once
#include "system.h" /* in the folder of the operating system */
#include "tables.h"

#define ARRAY_LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define PRINTF_LIKE(format_position) __attribute__((format(printf, format_position, format_position + 1)))

enum {
    NO_MAJOR = -1,
    REASON_SIZE = 256, /* of the text that says why a library was not loaded, or not used */
    MAX_SITES = 256,
    MAX_PLACES = MAX_SITES + 32,
};

/* The kinds of place where a library may be, in the order of preference. */
enum tier {
    TIER_LOADED,       /* the process has it already */
    TIER_PIP,          /* NVIDIA's packages in site-packages, or a folder that is to be used before any other */
    TIER_CONDA,        /* a conda environment */
    TIER_CUDA_HOME,    /* the toolkit that $CUDA_HOME names */
    TIER_CUDA_PATH,    /* the toolkit that $CUDA_PATH names */
    TIER_SYSTEM,       /* wherever the loader finds it by its bare name */
    TIER_WINDOWS_PATH, /* a folder on Windows' PATH */
    TIER_COUNT,
};

/* One place to look in: the folder ROOT/SUBFOLDER. */
struct place {
    enum tier tier;
    const char *root;      /* for TIER_LOADED and TIER_SYSTEM, what messages call the place */
    const char *subfolder; /* empty for the root itself; NULL for the one that pip installs the library to */
};
#define PLACE_LOADED ((struct place){.tier = TIER_LOADED, .root = "the process", .subfolder = ""})

/* The state of one search, which belongs to the thread that makes it. */
struct search {
    struct place places[MAX_PLACES]; /* in the order of their tiers */
    int place_count;
    int forced_major_number; /* the CUDA major that CUWHEEL_USE names, such as 12, or 0 */

    /* Copies of environment variables. `places` points into these. */
    char cuwheel_use[4096];
    char conda_prefix[PATH_MAX];
    char cuda_home[PATH_MAX];
    char cuda_path[PATH_MAX];
    char windows_path[WINDOWS_PATH_SIZE];

    char log[8192];    /* a line for each place that was looked in, for the message that ends a failed search */
    bool log_is_muted; /* nothing is added to it */
};

/* The folders in which Python's packages may be installed. It owns the strings. */
struct sites {
    char *folders[MAX_SITES]; /* the wheel's own site-packages, and then sys.path */
    int count;
    char *base_prefix; /* sys.base_prefix, or NULL */
};

/* Libraries of one major that are open and that work together. */
struct choice {
    int major;
    void *handles[LIBRARY_COUNT];     /* NULL for a library that has not been chosen */
    unsigned versions[LIBRARY_COUNT]; /* 0 for a library that gives none */
};

/* An import that the loader has bound to a library in the global scope, and not to the wrapper. Linux only. */
struct interposition {
    const struct function *function;
    void *address; /* NULL if there is no such import */
};

/* Each function below is described where it is defined. */

/* fallbacks.c */
struct two_doubles {
    double first;
    double second;
};
const char *return_text(void);
int store_text(int status, const char **text);
double return_real(void);
struct two_doubles return_complex(void);

/* open.c */
void *open_library(int called, struct search *search);

/* choose.c */
bool choose_libraries(struct search *search, int called, int fixed_major, struct choice *choice);
library_set chosen_libraries(const struct choice *choice);

/* driver.c */
void *open_driver(void);
int driver_major_number(void);
bool may_use_major(const struct search *search, int major);
int newest_usable_major(const struct search *search);

/* compatibility.c */
extern struct interposition interpositions[LIBRARY_COUNT];
void *find_function(void *handle, const struct function *function);
unsigned query_version(void *handle, int library, int major);
bool version_suits_major(unsigned version, int library, int major);
bool is_compatible(const struct choice *choice, int library, char reason[REASON_SIZE]);
bool has_every_function(void *handle, int library, char reason[REASON_SIZE]);

/* places.c */
void add_site(struct sites *sites, char *folder);
void list_places(struct search *search);
bool find_in_place(const struct place *place, const struct variant *variant, char path[PATH_MAX]);

/* log.c */
void log_line(struct search *search, const char *format, ...) PRINTF_LIKE(2);
void log_file(struct search *search, const struct place *place, const char *path, const char *outcome);

/* system.c, in the folder of the operating system. Each handle that it returns holds a reference to the library,
 * except the handle from `dependency_handle`. A failure gives NULL or false.
 */
void *load_library(const char *path);
void *handle_if_loaded(const char *soname);
void unload_library(void *handle);
const char *last_load_error(char buffer[REASON_SIZE]);
bool may_load_now(void);
bool is_unloaded_on_search_path(const char *soname);
void *find_symbol(void *handle, const char *name);
void *dependency_handle(void *handle, const char *soname);
bool get_library_folder(void *handle, char folder[PATH_MAX]);
bool path_exists(const char *path);
void read_variable(const char *name, char *buffer, size_t size);
void print_error(const char *format, ...) PRINTF_LIKE(1);
unsigned save_error_state(void);
void restore_error_state(unsigned saved);

/* start.c, in the folder of the operating system */
const struct sites *known_sites(void);
