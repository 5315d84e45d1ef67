/* Open the library that a call needs, and keep all threads to one choice for each group of libraries.
 *
 * A group's choice is never changed once it is published. To add a library, a thread extends a private copy and
 * publishes that with a compare-and-swap. If another thread was first, it closes what it opened and starts from that
 * thread's choice.
 *
 * A group is the CUDA libraries that must all be of one major version. A choice is the major and the open libraries of
 * a group. A `library` (or `called`) is an index into `libraries`, and a `major` is an index into `majors`. A variant
 * is a library as one major ships it, and a place is somewhere to look for it.
 *
 * This file is part of the wrapper, the library that `cuwheel wrap` adds to a wheel to open CUDA's libraries at run
 * time. A place of TIER_LOADED is the process itself, and no folder. CUWHEEL_USE is the environment variable with which
 * a user forces a major.
 */
#include "wrapper.h"

enum { COMPANION_NAME_SIZE = 64 };

/* Each group's choice, at the index of its first library. A replaced choice is never freed, as it may be in use. */
static const struct choice *published_choices[LIBRARY_COUNT];

/* Log each place that has no file of a library. */
static void log_empty_places(struct search *search, const struct variant *variant) {
    char path[PATH_MAX];
    for (int index = 0; index < search->place_count; index++) {
        const struct place *place = &search->places[index];
        if (place->tier != TIER_LOADED && !find_in_place(place, variant, path)) {
            log_file(search, place, path, "not there");
        }
    }
}

/* Complete the log of a failed search: for each major, why it was not tried or where the library was not. */
static void log_failed_search(struct search *search, int called, int fixed_major) {
    for (int major = 0; major < MAJOR_COUNT; major++) {
        int number = majors[major].number;
        if (fixed_major != NO_MAJOR && major != fixed_major) {
            log_line(search, "CUDA %d: related libraries of CUDA %d are in use", number, majors[fixed_major].number);
        } else if (may_use_major(search, major)) {
            log_empty_places(search, &libraries[called].variants[major]);
        } else if (search->forced_major_number) {
            log_line(search, "CUDA %d: CUWHEEL_USE asks for CUDA %d", number, search->forced_major_number);
        } else {
            log_line(search, "CUDA %d: the driver runs only CUDA %d and older", number, driver_major_number());
        }
    }
}

/* Load a library's companion from its folder, if it has one.
 *
 * NVRTC, for one, opens its builtins by their bare name, and may not find them unless they are loaded already.
 */
static void load_companion(int library, unsigned version, const char *folder) {
    const char *format = libraries[library].companion_format;
    if (!format) {
        return;
    }
    char name[COMPANION_NAME_SIZE];
    if (snprintf(name, sizeof name, format, VERSION_MAJOR(version), VERSION_MINOR(version)) <= 0) {
        return;
    }
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s" SLASH "%s", folder, name) < PATH_MAX) {
        load_library(path);
    }
}

/* Make a library that has just been chosen ready for use, and log which file it is. */
static void finish_loading(struct search *search, const struct choice *choice, int library) {
    unsigned version = choice->versions[library];
    char folder[PATH_MAX] = "";
    if (get_library_folder(choice->handles[library], folder)) {
        load_companion(library, version, folder);
    }
    const char *soname = libraries[library].variants[choice->major].soname;
    log_line(search, "%s" SLASH "%s: loaded, version %u.%u.%u, for CUDA %d", folder, soname, VERSION_MAJOR(version),
             VERSION_MINOR(version), VERSION_PATCH(version), majors[choice->major].number);
}

/* Return the major that a group keeps to: that of its published choice, or NO_MAJOR if it has none. */
static int fixed_major_of(const struct choice *published) {
    if (!published) {
        return NO_MAJOR;
    }
    return published->major;
}

/* Return a new choice with the libraries of `published`, which may be NULL, and the called one. NULL is a failure. */
static struct choice *extend_choice(struct search *search, int called, const struct choice *published) {
    if (!search->place_count) {
        list_places(search);
    }
    struct choice *extended = calloc(1, sizeof *extended);
    if (!extended) {
        return NULL;
    }
    if (published) {
        *extended = *published;
    }
    if (!choose_libraries(search, called, fixed_major_of(published), extended)) {
        free(extended);
        return NULL;
    }
    return extended;
}

/* Publish `extended` if `published` is still its group's choice. If not, close what it added, and free it. */
static void publish_or_discard(struct search *search, const struct choice **group_choice,
                               const struct choice *published, struct choice *extended) {
    library_set added = chosen_libraries(extended);
    if (published) {
        added &= ~chosen_libraries(published);
    }
    FOR_EACH_LIBRARY(library, added) {
        finish_loading(search, extended, library);
    }

    const bool may_fail_spuriously = false;
    if (__atomic_compare_exchange_n(group_choice, &published, extended, may_fail_spuriously, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE)) {
        return;
    }
    FOR_EACH_LIBRARY(library, added) {
        unload_library(extended->handles[library]);
    }
    free(extended);
}

/* Return the handle of the `called` library, which is searched for unless its group has it. NULL is a failure.
 *
 * `search` comes zeroed. After a failure, its log says where the library was looked for.
 */
void *open_library(int called, struct search *search) {
    const struct choice **group_choice = &published_choices[FIRST_LIBRARY(libraries[called].group)];
    while (true) {
        const struct choice *published = __atomic_load_n(group_choice, __ATOMIC_ACQUIRE);
        if (published && published->handles[called]) {
            return published->handles[called];
        }
        struct choice *extended = extend_choice(search, called, published);
        if (extended) {
            publish_or_discard(search, group_choice, published, extended);
            continue;
        }
        /* A failure is final only if no other thread has published a choice meanwhile. */
        if (__atomic_load_n(group_choice, __ATOMIC_ACQUIRE) == published) {
            log_failed_search(search, called, fixed_major_of(published));
            return NULL;
        }
    }
}
