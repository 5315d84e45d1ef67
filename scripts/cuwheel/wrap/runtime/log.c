/* Keep the log of a search for a CUDA library: a line for each place, with what was found there.
 *
 * The log is printed if the search fails. With CUWHEEL_TRACE set, each line is also printed as it is added.
 *
 * A place is a folder, the system's search path, or the libraries that the process has already loaded.
 */
#include "wrapper.h"

#define LOG_INDENT "  "
enum { LOG_INDENT_LENGTH = sizeof LOG_INDENT - 1, LOG_LINE_SIZE = PATH_MAX + 512 };

/* Return whether CUWHEEL_TRACE is set, to anything but 0. */
static bool is_tracing(void) {
    char value[64];
    read_variable("CUWHEEL_TRACE", value, sizeof value);
    return strcmp(value, "") != 0 && strcmp(value, "0") != 0;
}

/* Add a line to the log, if there is room. Each line is added once, however often the search comes back to a place. */
void log_line(struct search *search, const char *format, ...) {
    char line[LOG_LINE_SIZE] = LOG_INDENT;
    char *text = line + LOG_INDENT_LENGTH;
    size_t text_size = sizeof line - LOG_INDENT_LENGTH - 1; /* which leaves room for the newline */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, text_size, format, arguments);
    va_end(arguments);
    strcat(line, "\n");

    if (search->log_is_muted || strstr(search->log, line)) {
        return;
    }
    if (strlen(search->log) + strlen(line) < sizeof search->log) {
        strcat(search->log, line);
    }
    if (is_tracing()) {
        print_error("cuwheel: %s", text);
    }
}

/* Log what came of looking for a file in a place. A bare file name does not show the place, so that is added. */
void log_file(struct search *search, const struct place *place, const char *path, const char *outcome) {
    if (strchr(path, SLASH[0])) {
        log_line(search, "%s: %s", path, outcome);
    } else {
        log_line(search, "%s in %s: %s", path, place->root, outcome);
    }
}
