/* Where the wrapper looks, and its notes on what it found there. */
#include "wrapper.h"

/* Python's API, if the process has it. */
#define WEAK __attribute__((weak, visibility("default")))
extern int PyGILState_Check(void) WEAK;
extern int Py_IsInitialized(void) WEAK;
extern void *PySys_GetObject(const char *) WEAK;
extern long PyList_Size(void *) WEAK;
extern void *PyList_GetItem(void *, long) WEAK;
extern void *PyUnicode_EncodeFSDefault(void *) WEAK;
extern char *PyBytes_AsString(void *) WEAK;
extern void Py_DecRef(void *) WEAK;
extern void PyErr_Clear(void) WEAK;

static char *sites[MOST_SITES], *python_prefix;
static int site_count;

static void add_site(char *real) {
    for (int i = 0; real && i < site_count; i++)
        if (strcmp(sites[i], real) == 0) {
            free(real);
            return;
        }
    if (real && site_count < MOST_SITES)
        sites[site_count++] = real;
    else
        free(real);
}

/* The real path of a Python string, or NULL. An empty one is the working folder, as on sys.path. */
static char *real_path_of(void *text) {
    void *bytes = text ? PyUnicode_EncodeFSDefault(text) : NULL;
    if (!bytes) return NULL;
    const char *path = PyBytes_AsString(bytes);
    char *real = realpath(*path ? path : ".", NULL);
    Py_DecRef(bytes);
    return real;
}

static int holds(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX && access(path, F_OK) == 0;
}

/* Runs during the import, when this thread holds the GIL. The first call may come from any thread. */
void remember_sites(void) {
    Dl_info self;
    char folder[PATH_MAX];
    const char *slash = dladdr((void *)remember_sites, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (slash && snprintf(folder, sizeof folder, "%.*s/..", (int)(slash - self.dli_fname), self.dli_fname) < PATH_MAX)
        add_site(realpath(folder, NULL));
    if (!Py_IsInitialized || !PyGILState_Check || !Py_IsInitialized() || !PyGILState_Check()) return;
    void *path = PySys_GetObject("path");
    for (long i = 0; path && i < PyList_Size(path); i++) add_site(real_path_of(PyList_GetItem(path, i)));
    python_prefix = real_path_of(PySys_GetObject("base_prefix"));
    PyErr_Clear();
}

static void add(struct search *search, enum tier tier, const char *prefix, const char *folder) {
    if (prefix && *prefix && search->count < (int)(sizeof search->places / sizeof *search->places))
        search->places[search->count++] = (struct place){tier, prefix, folder};
}

/* CUWHEEL_USE holds a major, folders, or both, separated by colons. */
static void read_override(struct search *search) {
    const char *value = getenv("CUWHEEL_USE");
    char *rest;
    snprintf(search->use, sizeof search->use, "%s", value ? value : "");
    for (char *word = strtok_r(search->use, ":", &rest); word; word = strtok_r(NULL, ":", &rest))
        if (word[strspn(word, "0123456789")] == 0 && strlen(word) < 5) {
            search->forced = atoi(word);
        } else {
            add(search, PIP, word, "");
            if (holds(word, "lib64") || holds(word, "lib"))
                add(search, PIP, word, holds(word, "lib64") ? "lib64" : "lib");
            if (holds(word, "nvidia")) add(search, PIP, word, NULL);
        }
}

static void add_toolkit(struct search *search, enum tier tier, const char *root) {
    if (root) add(search, tier, root, !holds(root, "lib64") && holds(root, "lib") ? "lib" : "lib64");
}

void list_places(struct search *search) {
    read_override(search);
    if (search->count) return;
    add(search, LOADED, "the process", "");
    for (int i = 0; i < site_count; i++)
        if (i == 0 || holds(sites[i], "nvidia")) add(search, PIP, sites[i], NULL);
    if (python_prefix && holds(python_prefix, "conda-meta")) add(search, CONDA, python_prefix, "lib");
    add(search, CONDA, getenv("CONDA_PREFIX"), "lib");
    add_toolkit(search, HOME, getenv("CUDA_HOME"));
    add_toolkit(search, PATH, getenv("CUDA_PATH"));
    add(search, SYSTEM, "the system's library path", "");
}

/* Whether the place has a file of this library's name, without loading it. `path` is what to give to dlopen. */
int locate(const struct place *place, const struct edition *edition, char path[PATH_MAX]) {
    if (place->tier == LOADED || place->tier == SYSTEM) {
        snprintf(path, PATH_MAX, "%s", edition->soname);
        dlerror();
        void *handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
        if (handle) dlclose(handle);
        /* For a file that it finds and may not load, the loader reports no error. */
        return place->tier == LOADED ? handle != NULL : !handle && !dlerror();
    }
    const char *folder = place->folder ? place->folder : edition->pip_folder;
    int length = snprintf(path, PATH_MAX, "%s/%s%s%s", place->prefix, folder, *folder ? "/" : "", edition->soname);
    return length < PATH_MAX && access(path, F_OK) == 0;
}

/* Each line once, however often the search comes back to a place. */
void note(struct search *search, const char *format, ...) {
    char line[PATH_MAX + 512] = "  ";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + 2, sizeof line - 3, format, arguments);
    va_end(arguments);
    strcat(line, "\n");
    if (search->muted || strstr(search->log, line)) return;
    if (strlen(search->log) + strlen(line) < sizeof search->log) strcat(search->log, line);
    const char *trace = getenv("CUWHEEL_TRACE");
    if (trace && strcmp(trace, "") != 0 && strcmp(trace, "0") != 0) fprintf(stderr, "cuwheel: %s", line + 2);
}
