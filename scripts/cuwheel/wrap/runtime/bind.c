/* Bind a function at its first call: find it in its CUDA library, and store its address in its trampoline's slot.
 *
 * Each exported function is a trampoline, which jumps to the address in its slot (see the assembly files). If the
 * library or the function cannot be found, the user is told why on stderr, and the call goes to a fallback.
 *
 * This is part of the wrapper, the library that `cuwheel wrap` adds to a wheel in place of its links to CUDA. A
 * fallback returns a failure status or a harmless value. A `major` is an index into `majors`, the CUDA major versions
 * that the wheel supports, newest first. The environment variable CUWHEEL_USE can force a major, or folders to search.
 *
 * A `struct function` describes one exported function, and `project` is the wheel's name. A `struct search` holds the
 * places to look in for a library, and a `log` of what was found there. `may_load_now` is false while Windows holds its
 * loader lock, as it does during DllMain.
 */
#include "wrapper.h"

extern void *cuwheel_slots[FUNCTION_COUNT];

/* A process gets one message about each of these. */
enum failure { LIBRARY_FAILURE, DRIVER_FAILURE, LOADER_LOCK_FAILURE, FAILURE_COUNT };

/* Return true the first time that a kind of failure is met, and false ever after. */
static bool should_report(enum failure failure) {
    static int reported[FAILURE_COUNT];
    return !__atomic_exchange_n(&reported[failure], 1, __ATOMIC_RELAXED);
}

/* Tell the user that the call came while Windows' loader lock was held. */
static void report_loader_lock(const struct function *function) {
    if (!should_report(LOADER_LOCK_FAILURE)) {
        return;
    }
    print_error("%s: %s was called while a DLL was being loaded or unloaded, when Windows forbids loading another. "
                "Move the call out of DllMain or the static constructor.\n",
                project, function->name);
}

/* Tell the user why the driver did not load. */
static void report_missing_driver(void) {
    if (!should_report(DRIVER_FAILURE)) {
        return;
    }
    char reason[REASON_SIZE];
    print_error("%s: the NVIDIA driver could not be loaded. Install it; it is no pip package.\n"
                "Looked in " SYSTEM_PLACE_NAME ": %s\n",
                project, last_load_error(reason));
}

/* Tell the user that the search found no library, where it looked, and what to do about it. */
static void report_missing_library(const struct function *function, const struct search *search) {
    if (!should_report(LIBRARY_FAILURE)) {
        return;
    }
    int major = newest_usable_major(search);
    if (major != NO_MAJOR) {
        print_error("%s: no usable library for %s was found. Install one with: pip install %s\nLooked in:\n%s", project,
                    function->name, majors[major].pip_arguments, search->log);
        return;
    }
    const char *fix = "Upgrade the NVIDIA driver.";
    if (search->forced_major_number) {
        fix = "Change or unset CUWHEEL_USE.";
    }
    print_error("%s: %s cannot be called. %s\n%s", project, function->name, fix, search->log);
}

/* Tell the user that the library that was opened lacks the function. */
static void report_missing_function(const struct function *function, const struct search *search) {
    if (!should_report(LIBRARY_FAILURE)) {
        return;
    }
    int major = newest_usable_major(search);
    if (major == NO_MAJOR) {
        major = 0; /* the newest of all */
    }
    print_error("%s: the loaded library has no %s. Upgrade it with: pip install --upgrade %s\n", project,
                function->name, majors[major].pip_arguments);
}

/* Return the address of one of the driver's functions. Report a failure, and return NULL for it. */
static void *resolve_in_driver(const struct function *function) {
    void *driver = open_driver();
    if (!driver) {
        if (may_load_now()) {
            report_missing_driver();
        } else {
            report_loader_lock(function);
        }
        return NULL;
    }
    void *address = find_function(driver, function);
    if (!address && should_report(DRIVER_FAILURE)) {
        print_error("%s: the NVIDIA driver has no %s. Upgrade the driver.\n", project, function->name);
    }
    return address;
}

/* Return the address of a function of one of `libraries`. Report a failure, and return NULL for it. */
static void *resolve_in_library(const struct function *function) {
    struct search *search = calloc(1, sizeof *search); /* too big for a small thread's stack */
    void *handle = NULL;
    if (search) {
        handle = open_library(function->library, search);
    }

    void *address = NULL;
    if (handle) {
        address = find_function(handle, function);
        if (!address) {
            report_missing_function(function, search);
        }
    } else if (!may_load_now()) {
        report_loader_lock(function);
    } else if (search) {
        report_missing_library(function, search);
    }
    free(search);
    return address;
}

/* Bind `functions[index]`, and return the address to jump to. A trampoline calls this while its slot is not filled.
 *
 * After a failure that address is the fallback's. It is not stored, so a later call tries again.
 */
void *cuwheel_bind(unsigned index) {
    const struct function *function = &functions[index];
    unsigned callers_error_state = save_error_state(); /* the caller must not see the search's misses */
    void *address;
    if (function->library == IN_DRIVER) {
        address = resolve_in_driver(function);
    } else {
        address = resolve_in_library(function);
    }
    restore_error_state(callers_error_state);

    if (!address) {
        return function->fallback;
    }
    __atomic_store_n(&cuwheel_slots[index], address, __ATOMIC_RELEASE);
    return address;
}

/* Return whether `cuwheel_bind_all` should find a function. A driver function counts only if there is a driver. */
static bool is_expected(const struct function *function) {
    if (function->weak) {
        return false;
    }
    if (function->library == IN_DRIVER) {
        return open_driver() != NULL;
    }
    return function->library < LIBRARY_COUNT; /* higher values are the static cudart and a placeholder */
}

/* Bind every function now, and return how many are absent. `cuwheel smoke` calls this, also without a driver. */
EXPORTED int cuwheel_bind_all(void) {
    int absent_count = 0;
    for (unsigned index = 0; index < FUNCTION_COUNT; index++) {
        const struct function *function = &functions[index];
        if (is_expected(function) && cuwheel_bind(index) == function->fallback) {
            absent_count++;
        }
    }
    return absent_count;
}
