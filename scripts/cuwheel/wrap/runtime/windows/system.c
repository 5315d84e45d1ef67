/* The wrapper's access to the loader, files, environment and stderr on Windows. linux/system.c is its twin.
 *
 * The wrapper is the DLL that `cuwheel wrap` adds to a wheel, which opens CUDA's libraries at the first call.
 *
 * Text is UTF-8 here. `to_api_path` converts a path to UTF-16, and makes it absolute unless it is a bare file name.
 */
#include "wrapper.h"

/* The Windows SDK's constants, under its names. */
enum {
    STD_ERROR_HANDLE = -12,
    SEM_FAILCRITICALERRORS = 0x1,
    SEM_NOOPENFILEERRORBOX = 0x8000,
    LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR = 0x100,
    LOAD_LIBRARY_SEARCH_DEFAULT_DIRS = 0x1000,
    FORMAT_MESSAGE_MAX_WIDTH_MASK = 0xff, /* the message is not broken into lines */
    FORMAT_MESSAGE_IGNORE_INSERTS = 0x200,
    FORMAT_MESSAGE_FROM_SYSTEM = 0x1000,
    IMAGE_DIRECTORY_ENTRY_IMPORT = 1,
};
#define INVALID_FILE_ATTRIBUTES (~0u)

enum {
    TEB_PEB_OFFSET = 0x60,          /* where a thread's environment block points to that of its process */
    PEB_LOADER_LOCK_OFFSET = 0x110, /* where that points to the loader lock */
    MAX_MESSAGE_LENGTH = 16384,
};

/* IMAGE_IMPORT_DESCRIPTOR: what a DLL imports from another DLL. An RVA is an offset from the DLL's handle. */
struct import_descriptor {
    unsigned lookup_table_rva;
    unsigned time_stamp;
    unsigned forwarder_chain;
    unsigned name_rva; /* 0 in the descriptor that ends the table */
    unsigned address_table_rva;
};

int _fltused; /* the compiler refers to this wherever there is floating point */

/* Return whether this thread may load a DLL now. It may not while it holds the loader lock, as in DllMain. */
bool may_load_now(void) {
    char *process_environment_block;
    __asm__("movq %%gs:%c1, %0" : "=r"(process_environment_block) : "i"(TEB_PEB_OFFSET));
    void *loader_lock = *(void **)(process_environment_block + PEB_LOADER_LOCK_OFFSET);
    return !RtlIsCriticalSectionLockedByThread(loader_lock);
}

/* Load a DLL by its path or bare name. Under the loader lock, only an already loaded DLL is returned.
 *
 * Neither the DLL nor what it needs is ever taken from the working folder, and a failure shows no dialog.
 */
void *load_library(const char *path) {
    if (!may_load_now()) {
        return handle_if_loaded(path);
    }
    WCHAR buffer[PATH_MAX];
    WCHAR *api_path = to_api_path(path, buffer);
    if (!api_path) {
        return NULL;
    }
    unsigned flags = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
    if (strchr(path, '\\')) {
        flags |= LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR;
    }

    unsigned old_error_mode = 0;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX, &old_error_mode);
    void *handle = LoadLibraryExW(api_path, NULL, flags);
    unsigned load_error = GetLastError();
    SetThreadErrorMode(old_error_mode, NULL);
    SetLastError(load_error);
    return handle;
}

/* Return a handle to a DLL if the process has loaded it. Never load it. */
void *handle_if_loaded(const char *soname) {
    WCHAR buffer[PATH_MAX];
    WCHAR *api_path = to_api_path(soname, buffer);
    void *handle = NULL;
    if (!api_path || !GetModuleHandleExW(0, api_path, &handle)) {
        return NULL;
    }
    return handle;
}

/* Give up the reference that a handle holds. */
void unload_library(void *handle) {
    FreeLibrary(handle);
}

/* Return why the last `load_library` failed. The text may be written into `buffer`. */
const char *last_load_error(char buffer[REASON_SIZE]) {
    unsigned error = GetLastError();
    if (!may_load_now()) {
        return "it cannot be loaded under the loader's lock";
    }
    WCHAR message[80] = {0};
    unsigned flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    FormatMessageW(flags, NULL, error, 0, message, ARRAY_LENGTH(message), NULL);
    int prefix_length = snprintf(buffer, REASON_SIZE, "error %u: ", error);
    to_utf8(message, buffer + prefix_length, REASON_SIZE - prefix_length);
    return buffer;
}

/* Return whether the loader would find a DLL by its bare name, and has not loaded it yet.
 *
 * Windows does not tell which folders have been added to the process, so this loads the DLL and unloads it again.
 */
bool is_unloaded_on_search_path(const char *soname) {
    void *handle = handle_if_loaded(soname);
    if (handle) {
        unload_library(handle);
        return false;
    }
    handle = load_library(soname);
    if (!handle) {
        return false;
    }
    unload_library(handle);
    return true;
}

/* Return the address of one of a DLL's exports. */
void *find_symbol(void *handle, const char *name) {
    return GetProcAddress(handle, name);
}

/* Return the handle of the DLL that the loader has bound a DLL's imports from `soname` to. It holds no reference.
 *
 * Two loaded DLLs may have one name, so this goes by the address that the first of those imports was bound to.
 */
void *dependency_handle(void *handle, const char *soname) {
    const bool is_mapped_as_image = true;
    unsigned table_size;
    const struct import_descriptor *descriptor =
        RtlImageDirectoryEntryToData(handle, is_mapped_as_image, IMAGE_DIRECTORY_ENTRY_IMPORT, &table_size);
    if (!soname || !descriptor) {
        return NULL;
    }

    char *image = handle;
    unsigned flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    for (; descriptor->name_rva; descriptor++) {
        if (_stricmp(image + descriptor->name_rva, soname) != 0) {
            continue;
        }
        void **bound_addresses = (void **)(image + descriptor->address_table_rva);
        void *dependency = NULL;
        GetModuleHandleExW(flags, bound_addresses[0], &dependency);
        if (dependency) {
            return dependency;
        }
    }
    return NULL;
}

/* Get the folder that a DLL was loaded from. */
bool get_library_folder(void *handle, char folder[PATH_MAX]) {
    WCHAR path[PATH_MAX];
    unsigned length = GetModuleFileNameW(handle, path, PATH_MAX);
    if (length == 0 || length >= PATH_MAX || !to_utf8(path, folder, PATH_MAX)) {
        return false;
    }
    char *last_backslash = strrchr(folder, '\\');
    if (!last_backslash) {
        return false;
    }
    *last_backslash = '\0';
    return true;
}

/* Return whether a file or a folder exists. */
bool path_exists(const char *path) {
    WCHAR buffer[PATH_MAX];
    WCHAR *api_path = to_api_path(path, buffer);
    return api_path && GetFileAttributesW(api_path) != INVALID_FILE_ATTRIBUTES;
}

/* Copy an environment variable into `buffer`. If it is not set, or does not fit, this gives an empty string. */
void read_variable(const char *name, char *buffer, size_t size) {
    buffer[0] = '\0';
    WCHAR utf16_name[32];
    if (!to_utf16(name, utf16_name, ARRAY_LENGTH(utf16_name))) {
        return;
    }
    WCHAR *value = malloc(MAX_VARIABLE_LENGTH * sizeof *value);
    if (!value) {
        return;
    }
    unsigned length = GetEnvironmentVariableW(utf16_name, value, MAX_VARIABLE_LENGTH);
    if (0 < length && length < MAX_VARIABLE_LENGTH) {
        to_utf8(value, buffer, size);
    }
    free(value);
}

/* Print a message on stderr. A console gets UTF-16, which shows whatever its code page. A pipe or a file gets UTF-8. */
void print_error(const char *format, ...) {
    struct {
        char utf8[MAX_MESSAGE_LENGTH];
        WCHAR utf16[MAX_MESSAGE_LENGTH];
    } *message = malloc(sizeof *message);
    if (!message) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message->utf8, MAX_MESSAGE_LENGTH, format, arguments);
    va_end(arguments);

    void *stream = GetStdHandle(STD_ERROR_HANDLE);
    unsigned length_with_nul = to_utf16(message->utf8, message->utf16, MAX_MESSAGE_LENGTH);
    unsigned written;
    bool went_to_console = false;
    if (length_with_nul) {
        went_to_console = WriteConsoleW(stream, message->utf16, length_with_nul - 1, &written, NULL);
    }
    if (!went_to_console) {
        WriteFile(stream, message->utf8, (unsigned)strlen(message->utf8), &written, NULL);
    }
    free(message);
}

/* Return this thread's last error, for `restore_error_state`. */
unsigned save_error_state(void) {
    return GetLastError();
}

/* Set this thread's last error back to what it was before a search. */
void restore_error_state(unsigned saved) {
    SetLastError(saved);
}
