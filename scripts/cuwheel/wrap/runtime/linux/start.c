/* What the wrapper learns on Linux when it is loaded: where Python's packages are, and which calls bypass it.
 *
 * A call bypasses the wrapper if a CUDA library in the global scope has its symbol. That is called interposition.
 *
 * The wrapper is the library that `cuwheel wrap` adds to a wheel, which opens CUDA's libraries at the first call. A
 * site is a folder in which Python's packages may be installed. cudart is CUDA's runtime, which is linked into the
 * wrapper.
 *
 * `functions` lists the CUDA functions that the wrapper exports, and `project` is the wheel's name. A function's
 * `library` is an index into the table of CUDA libraries, or a value from LIBRARY_COUNT on for the driver and cudart.
 */
#include "wrapper.h"

/* Python's C API. The declarations are weak, so each is NULL in a process that has no Python. */
#define WEAK __attribute__((weak, visibility("default")))
typedef struct PyObject PyObject;
extern int PyGILState_Check(void) WEAK;
extern int Py_IsInitialized(void) WEAK;
extern PyObject *PySys_GetObject(const char *name) WEAK;
extern long PyList_Size(PyObject *list) WEAK;
extern PyObject *PyList_GetItem(PyObject *list, long index) WEAK;
extern PyObject *PyUnicode_EncodeFSDefault(PyObject *string) WEAK;
extern char *PyBytes_AsString(PyObject *bytes) WEAK;
extern void Py_DecRef(PyObject *object) WEAK;
extern void PyErr_Clear(void) WEAK;

static struct sites sites; /* written only while the wrapper is being loaded */

/* Return the folders in which Python's packages may be installed. */
const struct sites *known_sites(void) {
    return &sites;
}

/* Return the real path that a Python string names, to be freed, or NULL. */
static char *real_path_of(PyObject *string) {
    if (!string) {
        return NULL;
    }
    PyObject *bytes = PyUnicode_EncodeFSDefault(string);
    if (!bytes) {
        return NULL;
    }
    const char *path = PyBytes_AsString(bytes);
    if (!path[0]) {
        path = "."; /* as on sys.path */
    }
    char *real_path = realpath(path, NULL);
    Py_DecRef(bytes);
    return real_path;
}

/* Add the site-packages that the wheel is installed in, which is the parent of the wrapper's own folder. */
static void record_own_site(void) {
    Dl_info wrapper;
    if (!dladdr((void *)record_own_site, &wrapper)) {
        return;
    }
    const char *last_slash = strrchr(wrapper.dli_fname, '/');
    if (!last_slash) {
        return;
    }
    int folder_length = (int)(last_slash - wrapper.dli_fname);
    char parent[PATH_MAX];
    if (snprintf(parent, sizeof parent, "%.*s/..", folder_length, wrapper.dli_fname) < PATH_MAX) {
        add_site(&sites, realpath(parent, NULL));
    }
}

/* Return whether the process runs Python, and this thread holds the GIL. */
static bool holds_gil(void) {
    if (!Py_IsInitialized || !PyGILState_Check) {
        return false;
    }
    return Py_IsInitialized() && PyGILState_Check();
}

/* Record sys.path and sys.base_prefix.
 *
 * This is done during the import, when this thread holds the GIL. The first call may come from any thread.
 */
static void record_python_sites(void) {
    if (!holds_gil()) {
        return;
    }
    PyObject *sys_path = PySys_GetObject("path");
    if (sys_path) {
        for (long index = 0; index < PyList_Size(sys_path); index++) {
            PyObject *entry = PyList_GetItem(sys_path, index);
            add_site(&sites, real_path_of(entry));
        }
    }
    sites.base_prefix = real_path_of(PySys_GetObject("base_prefix"));
    PyErr_Clear();
}

/* Return the address of a function in a library of the global scope that is no wrapper, or NULL.
 *
 * The loader prefers such a library to the wrapper, if it has an import's name and symbol version.
 */
static void *interposed_address(void *global_scope, const struct function *function) {
    void *address = dlvsym(global_scope, function->symbol, function->symbol_version);
    Dl_info owner;
    if (!address || !dladdr(address, &owner)) {
        return NULL;
    }
    if (strstr(owner.dli_fname, "/libcuwheel_")) {
        return NULL;
    }
    return address;
}

/* Record one interposed function of each library, so that the search takes that same copy for the other functions. */
static void record_interpositions(void *global_scope) {
    for (int index = 0; index < FUNCTION_COUNT; index++) {
        const struct function *function = &functions[index];
        if (function->library >= LIBRARY_COUNT) {
            continue;
        }
        struct interposition *interposition = &interpositions[function->library];
        if (!interposition->address) {
            interposition->function = function;
            interposition->address = interposed_address(global_scope, function);
        }
    }
}

/* Warn if a cudart in the global scope receives some of the calls, and the wrapper's static cudart the rest. */
static void warn_of_split_cudart(void *global_scope) {
    const struct function *interposed = NULL;
    const struct function *not_interposed = NULL;
    for (int index = 0; index < FUNCTION_COUNT; index++) {
        const struct function *function = &functions[index];
        if (function->library != IN_CUDART) {
            continue;
        }
        if (interposed_address(global_scope, function)) {
            interposed = function;
        } else {
            not_interposed = function;
        }
    }
    if (interposed && not_interposed) {
        const char *cudart_soname = interposed->symbol_version; /* NVIDIA names the symbol version after the file */
        print_error("%s: the %s that this process shares is older than %s needs: it has no %s. Upgrade it.\n", project,
                    cudart_soname, project, not_interposed->symbol);
    }
}

/* Run when the wrapper is loaded, just after the loader has bound the imports of the binary that brought it in. */
__attribute__((constructor)) static void on_load(void) {
    record_own_site();
    record_python_sites();
    void *global_scope = dlopen(NULL, RTLD_LAZY);
    if (global_scope) {
        record_interpositions(global_scope);
        warn_of_split_cudart(global_scope);
    }
    dlerror(); /* clears the error that a failed look-up has left */
}
