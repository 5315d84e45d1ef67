/* Choose one CUDA major, and one file for each library, for a group of libraries that must work together.
 *
 * The search backtracks. It opens a copy of the first library, checks it, and goes on to the next library. Where the
 * rest cannot be found to go with a copy, it closes that copy and tries the next place's.
 *
 * In the order of importance, it prefers: a stricter `enum strictness`; a major that the process has loaded a library
 * of; places in an earlier `enum tier`; a newer major.
 *
 * A `library` is an index into `libraries`, and a `major` is an index into `majors`, the CUDA major versions that the
 * wheel supports, newest first. A variant is a library as one major ships it. A place is somewhere to look for a
 * library, and its tier is its kind, in order of preference: already loaded, pip's packages, conda, and so on. A choice
 * holds the libraries opened so far. The environment variable CUWHEEL_USE can force a major, or the folders to search.
 *
 * A `library_set` has one bit for each library. A library is `imported` if the wheel calls it directly. A "producer" is
 * a library whose compiled code another library reads, as nvJitLink reads NVRTC's. `not_older_than` lists those. A
 * library's `group` is itself and all that must be of the same major. One that is `beside_dependency` must come from
 * the folder of its first dependency, as cuBLAS must from cuBLASLt's.
 *
 * A `search` holds the places, in the order of their tiers, and a log of the files that were tried.
 */
#include "wrapper.h"

/* How much the search demands. Each level is tried only after the level before it has failed. */
enum strictness {
    REQUIRE_WHOLE_GROUP,     /* every library of the group that the wheel imports, with every imported function */
    REQUIRE_CALLED_LIBRARY,  /* the library that was called, with every imported function */
    ALLOW_MISSING_FUNCTIONS, /* at last, a library that lacks a function may still serve the other calls */
    STRICTNESS_COUNT,
};

/* The terms of the present try, and what it has found so far. */
struct attempt {
    struct search *search;
    struct choice *choice;
    int called; /* the library that the wheel is calling */
    enum strictness strictness;
    enum tier last_tier;   /* no place of a later tier is used */
    library_set required;  /* what it must end up with; their dependencies are opened too, but are optional */
    library_set dead_ends; /* the libraries of which a copy was usable, though the rest could not be found with it */
};

/* Return the `candidates` that have a file in a place from `first_tier` to `last_tier`. Nothing is loaded. */
static library_set libraries_with_files(const struct search *search, library_set candidates, int major,
                                        enum tier first_tier, enum tier last_tier) {
    char path[PATH_MAX];
    library_set found = 0;
    FOR_EACH_LIBRARY(library, candidates) {
        const struct variant *variant = &libraries[library].variants[major];
        if (!variant->soname) {
            continue;
        }
        for (int index = 0; index < search->place_count; index++) {
            const struct place *place = &search->places[index];
            bool is_in_range = first_tier <= place->tier && place->tier <= last_tier;
            if (is_in_range && find_in_place(place, variant, path)) {
                found |= LIBRARY_BIT(library);
            }
        }
    }
    return found;
}

/* Return whether the process has loaded one of `candidates` in this major.
 *
 * Two majors may share a soname, so the library is asked for its version.
 */
static bool is_any_loaded(library_set candidates, int major) {
    bool found = false;
    FOR_EACH_LIBRARY(library, candidates) {
        const char *soname = libraries[library].variants[major].soname;
        if (!soname) {
            continue;
        }
        void *handle = handle_if_loaded(soname);
        if (!handle) {
            continue;
        }
        unsigned version = query_version(handle, library, major);
        if (version_suits_major(version, library, major)) {
            found = true;
        }
        unload_library(handle);
    }
    return found;
}

/* Return whether libraries that the process has loaded may be taken. They may not if CUWHEEL_USE names folders. */
static bool may_take_loaded(const struct search *search) {
    return search->places[0].tier == TIER_LOADED;
}

/* Return whether the library that was just put into the choice may stay. If not, write why into `reason`. */
static bool is_usable(const struct attempt *attempt, int library, char reason[REASON_SIZE]) {
    if (!is_compatible(attempt->choice, library, reason)) {
        return false;
    }
    if (attempt->strictness == ALLOW_MISSING_FUNCTIONS) {
        return true;
    }
    return has_every_function(attempt->choice->handles[library], library, reason);
}

static bool add_libraries(struct attempt *attempt, library_set wanted);

/* Add one place's copy of a library to the choice, and then the `remaining` libraries. On failure, undo that. */
static bool add_from_place(struct attempt *attempt, const struct place *place, int library, library_set remaining) {
    struct choice *choice = attempt->choice;
    char path[PATH_MAX];
    char reason[REASON_SIZE];
    if (!find_in_place(place, &libraries[library].variants[choice->major], path)) {
        return false;
    }
    void *handle = load_library(path);
    if (!handle) {
        log_file(attempt->search, place, path, last_load_error(reason));
        return false;
    }

    choice->handles[library] = handle;
    choice->versions[library] = query_version(handle, library, choice->major);
    if (is_usable(attempt, library, reason)) {
        if (add_libraries(attempt, remaining)) {
            return true;
        }
        attempt->dead_ends |= LIBRARY_BIT(library);
    } else {
        log_file(attempt->search, place, path, reason);
    }
    choice->handles[library] = NULL;
    unload_library(handle);
    return false;
}

/* Get the folder that a library must come from, if it must be beside a dependency that has been chosen. */
static bool get_required_folder(const struct choice *choice, int library, char folder[PATH_MAX]) {
    library_set dependencies = libraries[library].variants[choice->major].dependencies;
    if (!libraries[library].beside_dependency || !dependencies) {
        return false;
    }
    void *dependency = choice->handles[FIRST_LIBRARY(dependencies)];
    return dependency && get_library_folder(dependency, folder);
}

/* Add a library to the choice from the first place whose copy the `remaining` libraries can be added to. */
static bool add_from_any_place(struct attempt *attempt, int library, library_set remaining) {
    const struct search *search = attempt->search;
    char required_folder[PATH_MAX];
    if (get_required_folder(attempt->choice, library, required_folder)) {
        if (may_take_loaded(search) && add_from_place(attempt, &PLACE_LOADED, library, remaining)) {
            return true;
        }
        const struct place beside_dependency = {.tier = TIER_PIP, .root = required_folder, .subfolder = ""};
        return add_from_place(attempt, &beside_dependency, library, remaining);
    }

    for (int index = 0; index < search->place_count; index++) {
        const struct place *place = &search->places[index];
        if (place->tier > attempt->last_tier) {
            break;
        }
        if (add_from_place(attempt, place, library, remaining)) {
            return true;
        }
    }
    return false;
}

/* Add the `wanted` libraries to the choice, each after its dependencies. An optional library may be left out. */
static bool add_libraries(struct attempt *attempt, library_set wanted) {
    if (!wanted) {
        return true;
    }
    int library = FIRST_LIBRARY(wanted);
    library_set remaining = wanted & ~LIBRARY_BIT(library);
    if (add_from_any_place(attempt, library, remaining)) {
        return true;
    }
    if (attempt->required & LIBRARY_BIT(library)) {
        return false;
    }

    /* Go on without it. If a copy of it was usable, the lines that this would add to the log would only mislead. */
    struct search *search = attempt->search;
    bool was_muted = search->log_is_muted;
    if (attempt->dead_ends & LIBRARY_BIT(library)) {
        search->log_is_muted = true;
    }
    bool succeeded = add_libraries(attempt, remaining);
    search->log_is_muted = was_muted;
    return succeeded;
}

/* Return the libraries that the attempt must end up with in a major.
 *
 * At the least, these are the called library and each installed, imported library whose output it reads.
 */
static library_set required_libraries(const struct attempt *attempt, int major) {
    const struct library *called = &libraries[attempt->called];
    library_set imported = 0;
    FOR_EACH_LIBRARY(library, called->group) {
        if (libraries[library].imported) {
            imported |= LIBRARY_BIT(library);
        }
    }
    if (attempt->strictness == REQUIRE_WHOLE_GROUP) {
        return imported;
    }
    library_set producers = imported & called->not_older_than;
    library_set installed = libraries_with_files(attempt->search, producers, major, TIER_LOADED, TIER_COUNT - 1);
    return LIBRARY_BIT(attempt->called) | installed;
}

/* Return the libraries that a choice has. */
library_set chosen_libraries(const struct choice *choice) {
    library_set chosen = 0;
    FOR_EACH_LIBRARY(library, ALL_LIBRARIES) {
        if (choice->handles[library]) {
            chosen |= LIBRARY_BIT(library);
        }
    }
    return chosen;
}

/* Try to complete the choice in one major, from the places up to `attempt->last_tier`.
 *
 * Nothing is loaded unless every required library has a file there.
 */
static bool try_major(struct attempt *attempt, int major) {
    const struct search *search = attempt->search;
    enum tier last_tier = attempt->last_tier;
    library_set already_chosen = chosen_libraries(attempt->choice);
    attempt->choice->major = major;
    attempt->required = required_libraries(attempt, major) & ~already_chosen;

    library_set wanted = attempt->required;
    library_set beside_dependencies = 0;
    FOR_EACH_LIBRARY(library, attempt->required) {
        wanted |= libraries[library].variants[major].dependencies;
        if (libraries[library].beside_dependency) {
            beside_dependencies |= LIBRARY_BIT(library);
        }
    }
    wanted &= ~already_chosen;

    library_set available = libraries_with_files(search, attempt->required, major, TIER_LOADED, last_tier);
    if (last_tier == TIER_LOADED && is_any_loaded(wanted | already_chosen, major)) {
        available |= beside_dependencies; /* in none of the places, but perhaps next to a library that is loaded */
    }
    if (available != attempt->required) {
        return false;
    }
    if (last_tier != TIER_LOADED && !libraries_with_files(search, wanted, major, last_tier, last_tier)) {
        return false; /* this tier adds nothing to those that have been tried */
    }
    return add_libraries(attempt, wanted);
}

/* Return whether a major may be tried: only `fixed_major` if that is set, or else any that may be used.
 *
 * The major that CUWHEEL_USE names may be used or, if it names none, any that the driver runs.
 */
static bool may_try_major(const struct search *search, int major, int fixed_major) {
    if (fixed_major != NO_MAJOR) {
        return major == fixed_major;
    }
    return may_use_major(search, major);
}

/* Try the majors that `candidates` marks, taking in one more tier each time. Within a tier the newest major wins. */
static bool try_majors(struct attempt *attempt, const bool candidates[MAJOR_COUNT], int fixed_major) {
    for (enum tier tier = TIER_LOADED; tier < TIER_COUNT; tier++) {
        attempt->last_tier = tier;
        for (int major = 0; major < MAJOR_COUNT; major++) {
            if (!candidates[major] || !may_try_major(attempt->search, major, fixed_major)) {
                continue;
            }
            if (try_major(attempt, major)) {
                return true;
            }
        }
    }
    return false;
}

/* Open the `called` library and those that go with it, and add them to `choice`. Return whether that succeeded.
 *
 * `choice` comes with the libraries that the group has opened before, and `fixed_major` is their major, or NO_MAJOR.
 */
bool choose_libraries(struct search *search, int called, int fixed_major, struct choice *choice) {
    bool loaded_majors[MAJOR_COUNT];
    bool other_majors[MAJOR_COUNT];
    for (int major = 0; major < MAJOR_COUNT; major++) {
        loaded_majors[major] = may_take_loaded(search) && is_any_loaded(libraries[called].group, major);
        other_majors[major] = !loaded_majors[major];
    }

    struct attempt attempt = {.search = search, .choice = choice, .called = called};
    for (enum strictness strictness = REQUIRE_WHOLE_GROUP; strictness < STRICTNESS_COUNT; strictness++) {
        attempt.strictness = strictness;
        if (try_majors(&attempt, loaded_majors, fixed_major)) {
            return true;
        }
        if (try_majors(&attempt, other_majors, fixed_major)) {
            return true;
        }
    }
    return false;
}
