/* Open the NVIDIA driver, and say which CUDA majors may be used with it.
 *
 * A `major` is an index into `majors`, the CUDA major versions that the wheel supports, newest first. A major's
 * `number` is the version itself, such as 12. The user can force a major with the environment variable CUWHEEL_USE.
 * A `search` is one look for CUDA's libraries. Its `forced_major_number` is what that variable names, or 0.
 */
#include "wrapper.h"

enum {
    CUDA_SUCCESS = 0,
    DRIVER_VERSION_PER_MAJOR = 1000, /* cuDriverGetVersion gives 12080 for CUDA 12.8 */
};

typedef int cuDriverGetVersion_t(int *version);

/* Return the handle of the driver's library, or NULL. Once opened, it stays open. */
void *open_driver(void) {
    static void *driver;
    void *handle = __atomic_load_n(&driver, __ATOMIC_ACQUIRE);
    if (handle) {
        return handle;
    }
    handle = load_library(DRIVER_NAME);
    if (handle) {
        __atomic_store_n(&driver, handle, __ATOMIC_RELEASE);
    }
    return handle;
}

/* Return the newest CUDA major that the driver runs, such as 12, or INT_MAX if there is no driver to ask.
 *
 * This does not initialise the driver.
 */
int driver_major_number(void) {
    void *driver = open_driver();
    if (!driver) {
        return INT_MAX;
    }
    cuDriverGetVersion_t *get_version = find_symbol(driver, "cuDriverGetVersion");
    int version = 0;
    if (!get_version || get_version(&version) != CUDA_SUCCESS || version <= 0) {
        return INT_MAX;
    }
    return version / DRIVER_VERSION_PER_MAJOR;
}

/* Return whether a major is the one that CUWHEEL_USE names or, if that names none, one that the driver runs. */
bool may_use_major(const struct search *search, int major) {
    if (search->forced_major_number) {
        return majors[major].number == search->forced_major_number;
    }
    return majors[major].number <= driver_major_number();
}

/* Return the newest major that may be used, which is the one to advise installing, or NO_MAJOR. */
int newest_usable_major(const struct search *search) {
    for (int major = 0; major < MAJOR_COUNT; major++) {
        if (may_use_major(search, major)) {
            return major;
        }
    }
    return NO_MAJOR;
}
