/* The wrapper's entry point on Windows, and how it learns where Python's packages are.
 *
 * Python loads a DLL without the GIL, and waiting for the GIL under the loader lock could deadlock. So sys.path is not
 * read at once, but in a pending call just after the import, or at the first CUDA call if that comes sooner.
 *
 * The wrapper is the DLL that `cuwheel wrap` adds to a wheel, which opens CUDA's libraries at the first call. A site is
 * a folder in which Python's packages may be installed.
 *
 * `wrapper_folders` is a generated table with a row for each folder of the wheel that holds a copy of the wrapper.
 * Replacing the row's `path_suffix` by its `site_suffix` turns that folder's path into the path of site-packages.
 */
#include "wrapper.h"

enum {
    DLL_PROCESS_ATTACH = 1,
    GIL_TIMEOUT_MILLISECONDS = 2000,
    FIRST_PYTHON_MINOR = 8, /* the range of python3N.dll that is looked for */
    LAST_PYTHON_MINOR = 39,
};

/* The types of the functions of Python's C API that are used. PYTHON(Name) finds one in Python's DLL. */
typedef struct PyObject PyObject;
typedef long long Py_ssize_t;
typedef int Py_AddPendingCall_t(int (*function)(void *), void *argument);
typedef int Py_IsInitialized_t(void);
typedef void PyErr_Fetch_t(PyObject **type, PyObject **value, PyObject **traceback);
typedef void PyErr_Restore_t(PyObject *type, PyObject *value, PyObject *traceback);
typedef int PyGILState_Check_t(void);
typedef int PyGILState_Ensure_t(void);
typedef void PyGILState_Release_t(int state);
typedef PyObject *PyList_GetItem_t(PyObject *list, Py_ssize_t index);
typedef Py_ssize_t PyList_Size_t(PyObject *list);
typedef PyObject *PySys_GetObject_t(const char *name);
typedef Py_ssize_t PyUnicode_AsWideChar_t(PyObject *string, WCHAR *buffer, Py_ssize_t size);
#define PYTHON(name) ((name##_t *)find_symbol(python_dll, #name))

static void *python_dll;              /* NULL in a process that has no Python */
static struct sites own_site;         /* only the site-packages that the wheel is installed in */
static const struct sites *all_sites; /* that and sys.path; NULL until it is written, once, under the GIL */

/* Record the site-packages that the wheel is installed in, by matching the wrapper's path with `wrapper_folders`. */
static void record_own_site(void *wrapper) {
    char folder[PATH_MAX];
    if (!get_library_folder(wrapper, folder)) {
        return;
    }
    for (const struct wrapper_folder *candidate = wrapper_folders; candidate->path_suffix; candidate++) {
        int prefix_length = (int)strlen(folder) - (int)strlen(candidate->path_suffix);
        if (prefix_length <= 0 || _stricmp(folder + prefix_length, candidate->path_suffix) != 0) {
            continue;
        }
        char site[PATH_MAX];
        if (snprintf(site, sizeof site, "%.*s%s", prefix_length, folder, candidate->site_suffix) < PATH_MAX) {
            add_site(&own_site, _strdup(site));
            return;
        }
    }
}

/* Return the absolute path that a Python string names, to be freed, or NULL. */
static char *absolute_path_of(PyObject *string) {
    if (!string) {
        return NULL;
    }
    WCHAR path[PATH_MAX];
    Py_ssize_t length = PYTHON(PyUnicode_AsWideChar)(string, path, PATH_MAX);
    if (length < 0 || length >= PATH_MAX) {
        return NULL;
    }
    if (length == 0) {
        return absolute_utf8_path(u"."); /* as on sys.path */
    }
    return absolute_utf8_path(path);
}

/* Add sys.path and sys.base_prefix to `sites`. The GIL must be held. An exception that the caller has set stays. */
static void add_python_sites(struct sites *sites) {
    PyObject *exception_type;
    PyObject *exception_value;
    PyObject *traceback;
    PYTHON(PyErr_Fetch)(&exception_type, &exception_value, &traceback);

    PyObject *sys_path = PYTHON(PySys_GetObject)("path");
    if (sys_path) {
        for (Py_ssize_t index = 0; index < PYTHON(PyList_Size)(sys_path); index++) {
            PyObject *entry = PYTHON(PyList_GetItem)(sys_path, index);
            add_site(sites, absolute_path_of(entry));
        }
    }
    PyObject *base_prefix = PYTHON(PySys_GetObject)("base_prefix");
    sites->base_prefix = absolute_path_of(base_prefix);

    PYTHON(PyErr_Restore)(exception_type, exception_value, traceback);
}

/* Fill in `all_sites`, unless that has been done. The GIL must be held. The signature is that of a pending call. */
static int record_all_sites(void *unused) {
    (void)unused;
    if (all_sites) {
        return 0;
    }
    struct sites *sites = malloc(sizeof *sites);
    if (!sites) {
        return 0;
    }
    *sites = own_site;
    add_python_sites(sites);
    __atomic_store_n(&all_sites, sites, __ATOMIC_RELEASE);
    return 0;
}

/* Take the GIL, and fill in `all_sites`. The signature is that of a thread's start function. */
static unsigned take_gil_and_record_sites(void *unused) {
    int gil_state = PYTHON(PyGILState_Ensure)();
    record_all_sites(unused);
    PYTHON(PyGILState_Release)(gil_state);
    return 0;
}

/* Fill in `all_sites` from a thread that may not hold the GIL.
 *
 * Whoever has the GIL may be waiting for this thread. So another thread asks for it, and is not awaited for long.
 */
static void record_sites_from_any_thread(void) {
    if (PYTHON(PyGILState_Check)()) {
        take_gil_and_record_sites(NULL);
        return;
    }
    void *thread = CreateThread(NULL, 0, take_gil_and_record_sites, NULL, 0, NULL);
    if (thread) {
        WaitForSingleObject(thread, GIL_TIMEOUT_MILLISECONDS);
        CloseHandle(thread);
    }
}

/* Return whether the process has a Python that is initialised. */
static bool is_python_running(void) {
    return python_dll && PYTHON(Py_IsInitialized)();
}

/* Return the folders in which Python's packages may be installed: only the wheel's own if Python cannot be asked. */
const struct sites *known_sites(void) {
    bool is_recorded = __atomic_load_n(&all_sites, __ATOMIC_ACQUIRE) != NULL;
    if (!is_recorded && may_load_now() && is_python_running()) { /* not while the loader lock is held */
        record_sites_from_any_thread();
    }
    const struct sites *sites = __atomic_load_n(&all_sites, __ATOMIC_ACQUIRE);
    if (!sites) {
        return &own_site;
    }
    return sites;
}

/* Return the handle of the Python DLL that the process has loaded, or NULL. */
static void *find_python_dll(void) {
    static const char *const build_suffixes[] = {"", "t", "_d", "t_d"}; /* t is free-threaded, and _d is debug */
    for (int minor = FIRST_PYTHON_MINOR; minor <= LAST_PYTHON_MINOR; minor++) {
        for (int index = 0; index < ARRAY_LENGTH(build_suffixes); index++) {
            char name[32];
            snprintf(name, sizeof name, "python3%d%s.dll", minor, build_suffixes[index]);
            void *handle = handle_if_loaded(name);
            if (handle) {
                return handle;
            }
        }
    }
    return NULL;
}

/* Run when the wrapper is loaded. That is under the loader lock, so this loads nothing and waits for nothing. */
int DllMain(void *wrapper, unsigned reason, void *reserved) {
    (void)reserved;
    if (reason != DLL_PROCESS_ATTACH) {
        return true;
    }
    /* Python will call back into the wrapper, so it must never be unloaded. */
    void *pinned;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, wrapper, &pinned);

    record_own_site(wrapper);
    python_dll = find_python_dll();
    if (is_python_running()) {
        PYTHON(Py_AddPendingCall)(record_all_sites, NULL);
    }
    return true;
}
