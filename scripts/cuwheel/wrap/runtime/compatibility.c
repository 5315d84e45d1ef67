/* Decide whether a CUDA library that has been opened may be used, with those that were chosen before it.
 *
 * Each check that returns false writes why into `reason`, for the log of the search.
 *
 * This is part of the wrapper, the library that `cuwheel wrap` adds to a wheel in place of its links to CUDA. A
 * `library` is an index into `libraries`, and a `major` is an index into `majors`, the CUDA major versions that the
 * wheel supports. A variant is a library as one major ships it. A choice is a set of open libraries of one major.
 *
 * A version is one number that VERSION packs from three parts. An import is "interposed" if the loader has bound it to
 * a copy of the library that was loaded with RTLD_GLOBAL, and not to the wrapper. A library's `not_older_than` is the
 * set of libraries whose compiled code it reads, as nvJitLink reads NVRTC's.
 */
#include "wrapper.h"

enum { STATUS_SUCCESS = 0 };                         /* in every CUDA library */
enum { MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL };  /* CUDA's libraryPropertyType */
enum { LAST_NVJITLINK_MINOR_WITHOUT_VERSION = 2 };   /* nvJitLinkVersion came with 12.3 */

typedef int get_property_t(int property, int *value); /* such as cublasGetProperty */
typedef int get_version_t(int *major, int *minor);    /* such as nvrtcVersion */

/* For each library, one of its imports that does not reach the wrapper. linux/start.c fills this in. */
struct interposition interpositions[LIBRARY_COUNT];

/* Return the address of a function in an open library, or NULL. */
void *find_function(void *handle, const struct function *function) {
    void *address = find_symbol(handle, function->name);
    if (address) {
        return address;
    }
    /* nvJitLink before 12.3 has only names with a version in them, which are what the wheel imports. */
    return find_symbol(handle, function->symbol);
}

/* Return the version that a function like cublasGetProperty gives, or 0 if it fails. */
static unsigned version_from_properties(get_property_t *get_property) {
    int parts[] = {[MAJOR_VERSION] = 0, [MINOR_VERSION] = 0, [PATCH_LEVEL] = 0};
    for (int property = MAJOR_VERSION; property <= PATCH_LEVEL; property++) {
        if (get_property(property, &parts[property]) != STATUS_SUCCESS) {
            return 0;
        }
    }
    return VERSION(parts[MAJOR_VERSION], parts[MINOR_VERSION], parts[PATCH_LEVEL]);
}

/* Return the version that a function like nvrtcVersion gives, or 0 if it fails. */
static unsigned version_from_function(get_version_t *get_version) {
    int major_part = 0;
    int minor_part = 0;
    if (get_version(&major_part, &minor_part) != STATUS_SUCCESS) {
        return 0;
    }
    return VERSION(major_part, minor_part, 0);
}

/* Return the version of an nvJitLink before 12.3, which shows it only in the names of its functions, or else 0. */
static unsigned version_from_nvjitlink_names(void *handle, int major) {
    for (int minor = LAST_NVJITLINK_MINOR_WITHOUT_VERSION; minor >= 0; minor--) {
        char name[48];
        snprintf(name, sizeof name, "__nvJitLinkCreate_%d_%d", majors[major].number, minor);
        if (find_symbol(handle, name)) {
            return VERSION(majors[major].number, minor, 0);
        }
    }
    return 0;
}

/* Return the version that a library gives, or 0 if it gives none. `handle` may be that of a library that links it. */
unsigned query_version(void *handle, int library, int major) {
    void *version_function = find_symbol(handle, libraries[library].version_function);
    if (version_function && libraries[library].version_is_property) {
        return version_from_properties(version_function);
    }
    if (version_function) {
        return version_from_function(version_function);
    }
    if (libraries[library].not_older_than) { /* only nvJitLink reads what other libraries write */
        return version_from_nvjitlink_names(handle, major);
    }
    return 0;
}

/* Return whether a library of this version may be used in a major. A library with no known version is accepted. */
bool version_suits_major(unsigned version, int library, int major) {
    if (version == 0) {
        return true;
    }
    const struct variant *variant = &libraries[library].variants[major];
    return variant->min_version <= version && version < variant->version_limit;
}

/* Return the CUDA release, with no patch level, that a version of a library belongs to, or 0 if none is known. */
static unsigned cuda_release_of(int library, unsigned version) {
    const struct release *release = libraries[library].releases;
    if (!release) {
        return version - VERSION_PATCH(version);
    }
    unsigned cuda_version = 0;
    while (release->first_version && release->first_version <= version) {
        cuda_version = release->cuda_version;
        release++;
    }
    return cuda_version;
}

/* Return a library's file name in the major of a choice. */
static const char *soname_in(const struct choice *choice, int library) {
    return libraries[library].variants[choice->major].soname;
}

/* Check that the library's version is one of the choice's major. */
static bool check_version(const struct choice *choice, int library, char reason[REASON_SIZE]) {
    unsigned version = choice->versions[library];
    if (version_suits_major(version, library, choice->major)) {
        return true;
    }
    snprintf(reason, REASON_SIZE, "version %u.%u.%u is not one known to suit as CUDA %d's", VERSION_MAJOR(version),
             VERSION_MINOR(version), VERSION_PATCH(version), majors[choice->major].number);
    return false;
}

/* Check that no other copy of the library receives some of the wheel's calls. Two copies cannot share handles. */
static bool check_not_interposed(const struct choice *choice, int library, char reason[REASON_SIZE]) {
    const struct interposition *interposition = &interpositions[library];
    if (!interposition->address) {
        return true;
    }
    const char *symbol = interposition->function->symbol;
    if (find_symbol(choice->handles[library], symbol) == interposition->address) {
        return true;
    }
    snprintf(reason, REASON_SIZE, "another copy, loaded with RTLD_GLOBAL, already receives %s", symbol);
    return false;
}

/* Return whether the loader has bound a library to the chosen copy of a dependency.
 *
 * If no copy is chosen, any copy of the choice's major will do. Copies differ in the address of the version function.
 */
static bool is_bound_to_right_copy(const struct choice *choice, int library, int dependency) {
    void *bound_copy = dependency_handle(choice->handles[library], soname_in(choice, dependency));
    if (!bound_copy) {
        return true;
    }
    const char *version_function = libraries[dependency].version_function;
    void *bound_address = find_symbol(bound_copy, version_function);
    if (!bound_address) {
        return true;
    }
    void *chosen_copy = choice->handles[dependency];
    if (chosen_copy) {
        return bound_address == find_symbol(chosen_copy, version_function);
    }
    unsigned version = query_version(bound_copy, dependency, choice->major);
    return version_suits_major(version, dependency, choice->major);
}

/* Check that the library is bound to the right copy of each of its dependencies. */
static bool check_dependencies(const struct choice *choice, int library, char reason[REASON_SIZE]) {
    FOR_EACH_LIBRARY(dependency, libraries[library].variants[choice->major].dependencies) {
        if (!is_bound_to_right_copy(choice, library, dependency)) {
            snprintf(reason, REASON_SIZE, "it is bound to another %s", soname_in(choice, dependency));
            return false;
        }
    }
    return true;
}

/* Check that no chosen library is from an older CUDA release than a chosen library whose output it reads. */
static bool check_release_order(const struct choice *choice, char reason[REASON_SIZE]) {
    library_set chosen = chosen_libraries(choice);
    FOR_EACH_LIBRARY(consumer, chosen) {
        unsigned consumer_cuda = choice->versions[consumer]; /* nvJitLink's version is its CUDA release */
        if (!consumer_cuda) {
            continue;
        }
        FOR_EACH_LIBRARY(producer, chosen & libraries[consumer].not_older_than) {
            unsigned producer_cuda = cuda_release_of(producer, choice->versions[producer]);
            if (consumer_cuda < producer_cuda) {
                snprintf(reason, REASON_SIZE, "%s of CUDA %u.%u is older than %s of CUDA %u.%u",
                         soname_in(choice, consumer), VERSION_MAJOR(consumer_cuda), VERSION_MINOR(consumer_cuda),
                         soname_in(choice, producer), VERSION_MAJOR(producer_cuda), VERSION_MINOR(producer_cuda));
                return false;
            }
        }
    }
    return true;
}

/* Check that a library that has just been put into a choice works with the rest of it, and with this process. */
bool is_compatible(const struct choice *choice, int library, char reason[REASON_SIZE]) {
    return check_version(choice, library, reason)
        && check_not_interposed(choice, library, reason)
        && check_dependencies(choice, library, reason)
        && check_release_order(choice, reason);
}

/* Check that an open library has every function that the wheel imports from it, weak imports aside. */
bool has_every_function(void *handle, int library, char reason[REASON_SIZE]) {
    for (int index = 0; index < FUNCTION_COUNT; index++) {
        const struct function *function = &functions[index];
        bool is_required = function->library == library && !function->weak;
        if (is_required && !find_function(handle, function)) {
            snprintf(reason, REASON_SIZE, "it has no %s", function->name);
            return false;
        }
    }
    return true;
}
