/* Fill a trampoline's slot at its first call, or answer in the absent library's stead. */
#include "wrapper.h"

extern void *cuwheel_slots[FUNCTIONS]; /* where each trampoline jumps */
static const char absent[] = "the CUDA library could not be loaded";

const char *return_text(void) { return absent; }
struct two_doubles return_float(void) { return (struct two_doubles){0, 0}; }

long store_text(int status, const char **text) {
    (void)status;
    if (text) *text = absent;
    return 0;
}

__attribute__((constructor)) static void start(void) {
    remember_sites();
    remember_captors();
}

/* A process gets one message about the driver, and one about the libraries. */
static int is_first_failure(int library) {
    static int reported[2];
    return !__atomic_exchange_n(&reported[library == DRIVER], 1, __ATOMIC_RELAXED);
}

static void *bind_driver(const struct function *function) {
    void *driver = open_driver(), *address = driver ? look_up(driver, function) : NULL;
    if (!driver && is_first_failure(DRIVER))
        fprintf(stderr,
                "%s: the NVIDIA driver could not be loaded. Install it; it is no pip package.\n"
                "Looked in the system's library path: %s\n",
                project, dlerror());
    else if (!address && is_first_failure(DRIVER))
        fprintf(stderr, "%s: the NVIDIA driver has no %s. Upgrade the driver.\n", project, function->name);
    return address;
}

static void report(const struct function *function, const struct search *search, int opened) {
    int major = best_major(search);
    if (opened)
        fprintf(stderr, "%s: the loaded library has no %s. Upgrade it with: pip install --upgrade %s\n", project,
                function->name, majors[major < 0 ? 0 : major].install);
    else if (major >= 0)
        fprintf(stderr, "%s: no usable library for %s was found. Install one with: pip install %s\nLooked in:\n%s",
                project, function->name, majors[major].install, search->log);
    else
        fprintf(stderr, "%s: %s cannot be called. %s\n%s", project, function->name,
                search->forced ? "Change or unset CUWHEEL_USE." : "Upgrade the NVIDIA driver.", search->log);
}

static void *bind_library(const struct function *function) {
    struct search *search = calloc(1, sizeof *search); /* too big for a small thread's stack */
    void *handle = search ? open_library(function->library, search) : NULL;
    void *address = handle ? look_up(handle, function) : NULL;
    if (search && !address && is_first_failure(function->library)) report(function, search, handle != NULL);
    free(search);
    return address;
}

/* Called by a trampoline whose slot is not filled yet. A failure is not stored, so a later call tries again. */
void *cuwheel_bind(unsigned number) {
    const struct function *function = &functions[number];
    void *address = function->library == DRIVER ? bind_driver(function) : bind_library(function);
    if (address) __atomic_store_n(&cuwheel_slots[number], address, __ATOMIC_RELEASE);
    dlerror(); /* the caller's own use of dlopen must not see the search's misses */
    return address ? address : function->fallback;
}

/* Bind every function now, and return how many are absent. `cuwheel smoke` calls this, also without a driver. */
__attribute__((visibility("default"))) int cuwheel_bind_all(void) {
    int missing = 0;
    for (unsigned i = 0; i < FUNCTIONS; i++)
        if (!functions[i].weak &&
            (functions[i].library < LIBRARIES || (functions[i].library == DRIVER && open_driver())))
            missing += cuwheel_bind(i) == functions[i].fallback;
    return missing;
}
