/* The part of the wrapper that is the same in every wheel. "tables.h" is generated for each.
 *
 * There are no locks. Threads that race do the same work and store the same pointers, and a lock held across
 * dlopen could deadlock against the loader's own.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

struct function {
    const char *name;
    unsigned library;
    void *fallback; /* called instead if the library or the function is absent */
};

static long return_status(void);
static const char *return_text(void) { return "the CUDA library could not be loaded"; }
static long return_zero(void) { return 0; }

#include "tables.h"

static long return_status(void) { return FAILURE_STATUS; }

extern void *cuwheel_slots[]; /* where each trampoline jumps */
static void *handles[COUNT(libraries)];
static int opened, reported;

/* Python's API, if the process has it. */
extern int PyGILState_Check(void) __attribute__((weak));
extern int Py_IsInitialized(void) __attribute__((weak));
extern void *PySys_GetObject(const char *) __attribute__((weak));
extern long PyList_Size(void *) __attribute__((weak));
extern void *PyList_GetItem(void *, long) __attribute__((weak));
extern void *PyUnicode_EncodeFSDefault(void *) __attribute__((weak));
extern char *PyBytes_AsString(void *) __attribute__((weak));
extern void Py_DecRef(void *) __attribute__((weak));
extern void PyErr_Clear(void) __attribute__((weak));

static char *sites[256];
static unsigned site_count;

static void add_site(const char *folder) {
    char *real = site_count < COUNT(sites) ? realpath(folder, NULL) : NULL;
    for (unsigned i = 0; real && i < site_count; i++)
        if (strcmp(sites[i], real) == 0) {
            free(real);
            return;
        }
    if (real) sites[site_count++] = real;
}

/* sys.path is read during the import, when this thread holds the GIL. The first call may come from any thread. */
__attribute__((constructor)) static void remember_sites(void) {
    Dl_info self;
    char folder[PATH_MAX];
    const char *slash = dladdr((void *)remember_sites, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (slash && snprintf(folder, sizeof folder, "%.*s/..", (int)(slash - self.dli_fname), self.dli_fname) < PATH_MAX)
        add_site(folder);
    if (!Py_IsInitialized || !PyGILState_Check || !Py_IsInitialized() || !PyGILState_Check()) return;
    void *path = PySys_GetObject("path");
    for (long i = 0; path && i < PyList_Size(path); i++) {
        void *bytes = PyUnicode_EncodeFSDefault(PyList_GetItem(path, i));
        if (!bytes) continue;
        add_site(PyBytes_AsString(bytes));
        Py_DecRef(bytes);
    }
    PyErr_Clear();
}

/* Where the search looked, for the message that ends a failed one. */
struct search {
    char places[4096];
};

static void note(struct search *search, const char *place, const char *outcome) {
    size_t used = strlen(search->places);
    snprintf(search->places + used, sizeof search->places - used, "  %s: %s\n", place, outcome);
    if (getenv("CUWHEEL_TRACE")) fprintf(stderr, "cuwheel: %s: %s\n", place, outcome);
}

/* Open the whole family from one folder or, if that is NULL, through the loader's own search. */
static int open_family(struct search *search, const char *folder) {
    char paths[COUNT(libraries)][PATH_MAX];
    void *found[COUNT(libraries)];
    const char *place = folder ? folder : "the system's library path";
    for (unsigned i = 0; i < COUNT(libraries); i++) {
        int length = snprintf(paths[i], PATH_MAX, "%s%s%s", folder ? folder : "", folder ? "/" : "", libraries[i]);
        if (length >= PATH_MAX || (folder && access(paths[i], F_OK) != 0)) {
            note(search, place, "not there");
            return 0;
        }
    }
    for (unsigned i = 0; i < COUNT(libraries); i++)
        if (!(found[i] = dlopen(paths[i], RTLD_NOW | RTLD_LOCAL))) {
            note(search, place, dlerror());
            while (i--) dlclose(found[i]);
            return 0;
        }
    for (unsigned i = 0; i < COUNT(libraries); i++) __atomic_store_n(&handles[i], found[i], __ATOMIC_RELAXED);
    __atomic_store_n(&opened, 1, __ATOMIC_RELEASE);
    note(search, place, "loaded");
    return 1;
}

static int open_under(struct search *search, const char *prefix, const char *rest) {
    char folder[PATH_MAX];
    if (!prefix || !*prefix || snprintf(folder, sizeof folder, "%s/%s", prefix, rest) >= PATH_MAX) return 0;
    return open_family(search, folder);
}

/* Two copies in one process cannot share handles, so one that is loaded already decides the folder. */
static int open_beside_loaded(struct search *search) {
    char folder[PATH_MAX];
    void *handle = dlopen(libraries[0], RTLD_NOW | RTLD_NOLOAD);
    int known = handle && dlinfo(handle, RTLD_DI_ORIGIN, folder) == 0;
    if (handle) dlclose(handle);
    return known && open_family(search, folder);
}

static int open_libraries(void) {
    struct search search = {""};
    if (__atomic_load_n(&opened, __ATOMIC_ACQUIRE) || open_beside_loaded(&search)) return 1;
    for (unsigned i = 0; i < site_count; i++)
        if (open_under(&search, sites[i], PIP_FOLDER)) return 1;
    if (open_under(&search, getenv("CONDA_PREFIX"), "lib") || open_under(&search, getenv("CUDA_HOME"), "lib64") ||
        open_under(&search, getenv("CUDA_PATH"), "lib64") || open_family(&search, NULL))
        return 1;
    if (!__atomic_exchange_n(&reported, 1, __ATOMIC_RELAXED))
        fprintf(stderr, "%s: %s could not be loaded. Install it with: pip install %s\nLooked in:\n%s", PROJECT,
                libraries[COUNT(libraries) - 1], PACKAGE, search.places);
    return 0;
}

/* Called by a trampoline whose slot is not filled yet. A failure is not stored, so a later call tries again. */
void *cuwheel_bind(unsigned number) {
    const struct function *function = &functions[number];
    if (!open_libraries()) return function->fallback;
    void *address = dlsym(__atomic_load_n(&handles[function->library], __ATOMIC_RELAXED), function->name);
    if (address)
        __atomic_store_n(&cuwheel_slots[number], address, __ATOMIC_RELEASE);
    else if (!__atomic_exchange_n(&reported, 1, __ATOMIC_RELAXED))
        fprintf(stderr, "%s: the loaded %s has no %s. Upgrade it with: pip install --upgrade %s\n", PROJECT,
                libraries[function->library], function->name, PACKAGE);
    return address ? address : function->fallback;
}

/* Bind every function now, and return how many are absent. `cuwheel smoke` calls this. */
EXPORT int cuwheel_bind_all(void) {
    int absent = 0;
    for (unsigned i = 0; i < COUNT(functions); i++) absent += cuwheel_bind(i) == functions[i].fallback;
    return absent;
}
