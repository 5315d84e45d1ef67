/* List the places where the wrapper looks for CUDA libraries, and tell whether a place has one.
 *
 * The wrapper is the library that `cuwheel wrap` adds to a wheel, which opens CUDA's libraries at the first call. A
 * place is a folder, the system's search path, or the libraries that the process has already loaded. Its tier is its
 * kind, which sets the order of preference. A site is a folder on Python's sys.path. A variant is a library as one CUDA
 * major version ships it.
 *
 * A place is the folder ROOT/SUBFOLDER. An empty subfolder means the root itself, and NULL the folder that pip installs
 * each variant to. TIER_PIP is also the tier of the folders that the user names in the variable CUWHEEL_USE.
 */
#include "wrapper.h"

enum { MAX_DIGITS_OF_MAJOR = 4 }; /* a longer number in CUWHEEL_USE is the name of a folder */

/* Where libraries are kept below the root of a CUDA toolkit, and below that of a conda environment. */
static const char *const toolkit_subfolders[] = {TOOLKIT_SUBFOLDERS, NULL};
static const char *const conda_subfolders[] = {CONDA_SUBFOLDERS, NULL};

/* Return whether a folder is among the sites. */
static bool has_site(const struct sites *sites, const char *folder) {
    for (int index = 0; index < sites->count; index++) {
        if (strcmp(sites->folders[index], folder) == 0) {
            return true;
        }
    }
    return false;
}

/* Add a folder to the sites, unless it is NULL, is there already or has no room. This takes over the string. */
void add_site(struct sites *sites, char *folder) {
    if (!folder || sites->count >= MAX_SITES || has_site(sites, folder)) {
        free(folder);
        return;
    }
    sites->folders[sites->count] = folder;
    sites->count++;
}

/* Return whether FOLDER/NAME exists. */
static bool folder_contains(const char *folder, const char *name) {
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s" SLASH "%s", folder, name);
    return length < PATH_MAX && path_exists(path);
}

/* Add a place to the search, if there is room. An empty root, as from a variable that is not set, adds none. */
static void add_place(struct search *search, enum tier tier, const char *root, const char *subfolder) {
    if (!root || !root[0] || search->place_count >= MAX_PLACES) {
        return;
    }
    search->places[search->place_count] = (struct place){.tier = tier, .root = root, .subfolder = subfolder};
    search->place_count++;
}

/* Add the folders into which pip installs NVIDIA's libraries below a site-packages. */
static void add_pip_place(struct search *search, const char *site_packages) {
    add_place(search, TIER_PIP, site_packages, NULL);
}

/* Add the first of `subfolders` that exists, or on Windows all that do. Return whether any does. */
static bool add_existing_subfolders(struct search *search, enum tier tier, const char *root,
                                    const char *const *subfolders) {
    bool found = false;
    for (int index = 0; subfolders[index]; index++) {
        if (!folder_contains(root, subfolders[index])) {
            continue;
        }
        add_place(search, tier, root, subfolders[index]);
        found = true;
        if (!LIBRARIES_SPAN_SUBFOLDERS) {
            break;
        }
    }
    return found;
}

/* Add a toolkit or a conda environment. If none of `subfolders` exists the first is added, so that the log names it. */
static void add_installation(struct search *search, enum tier tier, const char *root, const char *const *subfolders) {
    if (!add_existing_subfolders(search, tier, root, subfolders)) {
        add_place(search, tier, root, subfolders[0]);
    }
}

/* Return whether an entry of CUWHEEL_USE is a CUDA major, such as 12, and not a folder. */
static bool is_major_number(const char *entry) {
    size_t length = strlen(entry);
    return strspn(entry, "0123456789") == length && length <= MAX_DIGITS_OF_MAJOR;
}

/* Read CUWHEEL_USE, which holds a major, folders, or both, separated as in PATH.
 *
 * A folder may have the libraries itself, be the root of a toolkit, or be a site-packages.
 */
static void read_cuwheel_use(struct search *search) {
    read_variable("CUWHEEL_USE", search->cuwheel_use, sizeof search->cuwheel_use);
    char *unread;
    char *entry = strtok_r(search->cuwheel_use, PATH_SEPARATOR, &unread);
    for (; entry; entry = strtok_r(NULL, PATH_SEPARATOR, &unread)) {
        if (is_major_number(entry)) {
            search->forced_major_number = atoi(entry);
            continue;
        }
        add_place(search, TIER_PIP, entry, "");
        add_existing_subfolders(search, TIER_PIP, entry, toolkit_subfolders);
        if (folder_contains(entry, "nvidia")) {
            add_pip_place(search, entry);
        }
    }
}

/* Return whether a folder has any of the libraries, of any major. */
static bool contains_any_library(const char *folder) {
    FOR_EACH_LIBRARY(library, ALL_LIBRARIES) {
        for (int major = 0; major < MAJOR_COUNT; major++) {
            const char *soname = libraries[library].variants[major].soname;
            if (soname && folder_contains(folder, soname)) {
                return true;
            }
        }
    }
    return false;
}

/* Return whether a Windows path starts with a drive letter, or with the two backslashes of a network path. */
static bool is_absolute_on_windows(const char *path) {
    return path[1] == ':' || strspn(path, SLASH) == 2;
}

/* Add the absolute folders on Windows' PATH that have one of the libraries. */
static void add_windows_path(struct search *search) {
    static const char delimiters[] = ";\""; /* an entry may be in quotes */
    int earlier_count = search->place_count;
    read_variable("PATH", search->windows_path, sizeof search->windows_path);
    char *unread;
    char *folder = strtok_r(search->windows_path, delimiters, &unread);
    for (; folder; folder = strtok_r(NULL, delimiters, &unread)) {
        if (is_absolute_on_windows(folder) && contains_any_library(folder)) {
            add_place(search, TIER_WINDOWS_PATH, folder, "");
        }
    }
    if (search->place_count == earlier_count) {
        log_line(search, "PATH: no folder has one of the libraries");
    }
}

/* Add the places that Python knows of: its site-packages, and the conda environment that it belongs to. */
static void add_python_places(struct search *search) {
    const struct sites *sites = known_sites();
    for (int index = 0; index < sites->count; index++) {
        bool is_wheels_own = index == 0; /* which is always added, so that the log names it */
        if (is_wheels_own || folder_contains(sites->folders[index], "nvidia")) {
            add_pip_place(search, sites->folders[index]);
        }
    }
    if (sites->base_prefix && folder_contains(sites->base_prefix, "conda-meta")) {
        add_installation(search, TIER_CONDA, sites->base_prefix, conda_subfolders);
    }
}

/* Fill in the places of a search, in the order of preference. If CUWHEEL_USE names folders, there are no others. */
void list_places(struct search *search) {
    read_cuwheel_use(search);
    if (search->place_count) {
        return;
    }
    add_place(search, TIER_LOADED, PLACE_LOADED.root, "");
    add_python_places(search);

    read_variable("CONDA_PREFIX", search->conda_prefix, sizeof search->conda_prefix);
    add_installation(search, TIER_CONDA, search->conda_prefix, conda_subfolders);
    read_variable("CUDA_HOME", search->cuda_home, sizeof search->cuda_home);
    add_installation(search, TIER_CUDA_HOME, search->cuda_home, toolkit_subfolders);
    read_variable("CUDA_PATH", search->cuda_path, sizeof search->cuda_path);
    add_installation(search, TIER_CUDA_PATH, search->cuda_path, toolkit_subfolders);

    add_place(search, TIER_SYSTEM, SYSTEM_PLACE_NAME, "");
    if (PATH_HAS_LIBRARIES) {
        add_windows_path(search);
    }
}

/* Return whether the process has loaded a library of this name. */
static bool is_loaded(const char *soname) {
    void *handle = handle_if_loaded(soname);
    if (!handle) {
        return false;
    }
    unload_library(handle);
    return true;
}

/* Return whether a place has a file of this library's name, and leave nothing loaded.
 *
 * Either way, `path` is set to what `load_library` would be given: a full path, or the bare name.
 */
bool find_in_place(const struct place *place, const struct variant *variant, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s", variant->soname);
    if (place->tier == TIER_LOADED) {
        return is_loaded(path);
    }
    if (place->tier == TIER_SYSTEM) {
        return is_unloaded_on_search_path(path);
    }

    const char *subfolder = place->subfolder;
    if (!subfolder) {
        subfolder = variant->pip_folder;
    }
    int length;
    if (subfolder[0]) {
        length = snprintf(path, PATH_MAX, "%s" SLASH "%s" SLASH "%s", place->root, subfolder, variant->soname);
    } else {
        length = snprintf(path, PATH_MAX, "%s" SLASH "%s", place->root, variant->soname);
    }
    return length < PATH_MAX && path_exists(path);
}
