/* What is called instead of a CUDA function whose library is absent, where a failure status is no fitting answer.
 *
 * This is part of the wrapper, the small library that `cuwheel wrap` adds to open CUDA's libraries at the first call.
 * generated_sources.py picks a fallback by the function's return type, and itself generates those that return a status.
 */
#include "wrapper.h"

static const char absent_library_text[] = "the CUDA library could not be loaded";

/* Stand in for a function that returns a string, such as cublasGetStatusString. */
const char *return_text(void) {
    return absent_library_text;
}

/* Stand in for the driver's cuGetErrorName and cuGetErrorString, which store a string and return success. */
int store_text(int status, const char **text) {
    (void)status;
    if (text) {
        *text = absent_library_text;
    }
    return 0;
}

/* Stand in for a function that returns its result in one floating-point register. */
double return_real(void) {
    return 0;
}

/* Stand in for a function that returns a cuDoubleComplex. */
struct two_doubles return_complex(void) {
    return (struct two_doubles){0, 0};
}
