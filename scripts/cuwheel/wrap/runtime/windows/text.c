/* Format text, and convert text and paths between the runtime's UTF-8 and the UTF-16 of the Windows API. */
#include "wrapper.h"

enum {
    CP_UTF8 = 65001,
    NUL_TERMINATED = -1, /* as the length of a text to convert */
    _CRT_INTERNAL_PRINTF_STANDARD_SNPRINTF_BEHAVIOR = 2,
    LONG_PATH_LENGTH = 248, /* from this length on, the API may refuse a path that lacks the extended-length prefix */
    PREFIX_ROOM = 6,        /* the most that the prefix adds to a path */
};

/* Do as C's vsnprintf, which ucrtbase.dll does not export under that name. */
int vsnprintf(char *buffer, size_t size, const char *format, va_list arguments) {
    return __stdio_common_vsprintf(_CRT_INTERNAL_PRINTF_STANDARD_SNPRINTF_BEHAVIOR, buffer, size, format, NULL,
                                   arguments);
}

/* Do as C's snprintf, which ucrtbase.dll does not export under that name. */
int snprintf(char *buffer, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(buffer, size, format, arguments);
    va_end(arguments);
    return length;
}

/* Convert text to UTF-8, and return whether it fits. If it does not, `buffer` is left empty. */
bool to_utf8(const WCHAR *text, char *buffer, size_t size) {
    if (WideCharToMultiByte(CP_UTF8, 0, text, NUL_TERMINATED, buffer, (int)size, NULL, NULL)) {
        return true;
    }
    buffer[0] = '\0';
    return false;
}

/* Convert text to UTF-16. Return its length with the final NUL, or 0 if it does not fit. */
int to_utf16(const char *text, WCHAR *buffer, int size) {
    return MultiByteToWideChar(CP_UTF8, 0, text, NUL_TERMINATED, buffer, size);
}

/* Put the extended-length prefix before an absolute path, in the PREFIX_ROOM that is there. Return the new start. */
static WCHAR *add_long_path_prefix(WCHAR *path) {
    static const WCHAR drive_prefix[] = u"\\\\?\\";
    static const WCHAR network_prefix[] = u"\\\\?\\UNC";

    const WCHAR *prefix = drive_prefix;
    int prefix_length = ARRAY_LENGTH(drive_prefix) - 1;
    if (path[0] == '\\') { /* \\server\share becomes \\?\UNC\server\share, and so loses one backslash */
        prefix = network_prefix;
        prefix_length = ARRAY_LENGTH(network_prefix) - 1;
        path++;
    }
    WCHAR *start = path - prefix_length;
    memcpy(start, prefix, prefix_length * sizeof *prefix);
    return start;
}

/* Make a path absolute, with the extended-length prefix if it is long. Return where in `buffer` it starts, or NULL. */
static WCHAR *make_absolute(const WCHAR *path, WCHAR buffer[PATH_MAX]) {
    WCHAR *absolute = buffer + PREFIX_ROOM;
    unsigned size = PATH_MAX - PREFIX_ROOM;
    unsigned length = GetFullPathNameW(path, size, absolute, NULL);
    if (length == 0 || length >= size) {
        return NULL;
    }
    if (length < LONG_PATH_LENGTH) {
        return absolute;
    }
    bool has_prefix = absolute[2] == '?';
    if (has_prefix) {
        return absolute;
    }
    return add_long_path_prefix(absolute);
}

/* Return a path as an absolute one in UTF-8, to be freed, or NULL. */
char *absolute_utf8_path(const WCHAR *path) {
    WCHAR buffer[PATH_MAX];
    char utf8_path[PATH_MAX];
    WCHAR *absolute = make_absolute(path, buffer);
    if (!absolute || !to_utf8(absolute, utf8_path, sizeof utf8_path)) {
        return NULL;
    }
    return _strdup(utf8_path);
}

/* Convert a path for the API, and make it absolute unless it is a bare name. Return its start in `buffer`, or NULL. */
WCHAR *to_api_path(const char *path, WCHAR buffer[PATH_MAX]) {
    bool is_bare_name = !strchr(path, '\\');
    if (is_bare_name) {
        if (!to_utf16(path, buffer, PATH_MAX)) {
            return NULL;
        }
        return buffer;
    }
    WCHAR utf16_path[PATH_MAX];
    if (!to_utf16(path, utf16_path, PATH_MAX)) {
        return NULL;
    }
    return make_absolute(utf16_path, buffer);
}
