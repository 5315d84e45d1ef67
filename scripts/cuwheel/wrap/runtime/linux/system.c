/* The wrapper's access to the loader, files, environment and stderr on Linux. windows/system.c is its twin.
 *
 * The wrapper is the library that `cuwheel wrap` adds to a wheel, which opens CUDA's libraries at the first call.
 */
#include "wrapper.h"

/* Load a library by its path or bare name, and keep its symbols out of the global scope. */
void *load_library(const char *path) {
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* Return a handle to a library if the process has loaded it. Never load it. */
void *handle_if_loaded(const char *soname) {
    return dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
}

/* Give up the reference that a handle holds. */
void unload_library(void *handle) {
    dlclose(handle);
}

/* Return why the last `load_library` failed. */
const char *last_load_error(char buffer[REASON_SIZE]) {
    (void)buffer;
    return dlerror();
}

/* Return whether this thread may load a library now. On Linux it always may, even in a constructor. */
bool may_load_now(void) {
    return true;
}

/* Return whether the loader would find a library by its bare name, and has not loaded it yet.
 *
 * RTLD_NOLOAD fails in both cases, but the loader reports an error only if it finds no file.
 */
bool is_unloaded_on_search_path(const char *soname) {
    dlerror(); /* clears any earlier error */
    void *handle = handle_if_loaded(soname);
    if (handle) {
        unload_library(handle);
        return false;
    }
    return dlerror() == NULL;
}

/* Return the address of a symbol in a library, or in one that it links. */
void *find_symbol(void *handle, const char *name) {
    return dlsym(handle, name);
}

/* Return the handle in which to look for the symbols of a library's dependency. dlsym looks in dependencies anyway. */
void *dependency_handle(void *handle, const char *soname) {
    (void)soname;
    return handle;
}

/* Get the folder that a library was loaded from. */
bool get_library_folder(void *handle, char folder[PATH_MAX]) {
    struct link_map *link_map;
    if (dlinfo(handle, RTLD_DI_LINKMAP, &link_map) != 0) {
        return false;
    }
    const char *path = link_map->l_name;
    const char *last_slash = strrchr(path, '/');
    if (!last_slash) {
        return false;
    }
    int folder_length = (int)(last_slash - path);
    return snprintf(folder, PATH_MAX, "%.*s", folder_length, path) < PATH_MAX;
}

/* Return whether a file or a folder exists. */
bool path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

/* Copy an environment variable into `buffer`. An unset variable gives an empty string. */
void read_variable(const char *name, char *buffer, size_t size) {
    const char *value = getenv(name);
    if (!value) {
        value = "";
    }
    snprintf(buffer, size, "%s", value);
}

/* Print a message on stderr. */
void print_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
}

/* Return what `restore_error_state` needs. The state of dlerror cannot be saved, so this returns 0. */
unsigned save_error_state(void) {
    return 0;
}

/* Clear the error that a search has left for dlerror. */
void restore_error_state(unsigned saved) {
    (void)saved;
    dlerror();
}
