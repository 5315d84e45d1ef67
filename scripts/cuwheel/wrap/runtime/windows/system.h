/* What the wrapper's runtime needs on Windows: a little of the Windows API and the C library, and this system's names.
 *
 * It is all declared here, so that a wrapper can be compiled on any host with no Windows SDK. Text is UTF-8 throughout
 * the runtime, and is converted to UTF-16 only for a call of the API.
 *
 * The wrapper is the DLL that `cuwheel wrap` adds to a wheel, which opens CUDA's libraries at the first call.
 */

/* What the C library's headers would define. */
typedef __SIZE_TYPE__ size_t;
typedef unsigned short WCHAR; /* a unit of UTF-16 */
typedef __builtin_va_list va_list;
#define va_start __builtin_va_start
#define va_end __builtin_va_end
#define NULL ((void *)0)
#define INT_MAX __INT_MAX__
#define PATH_MAX 4096
#if __STDC_VERSION__ < 202311L /* C23 has these as keywords */
#define bool _Bool
#define true 1
#define false 0
#endif

/* linux/system.h defines the same macros as follow. */
#define EXPORTED /* empty, since the generated exports.def lists the exports */
#define SLASH "\\"
#define PATH_SEPARATOR ";"
#define DRIVER_NAME "nvcuda.dll"

/* Where libraries are kept below the root of a CUDA toolkit, and below that of a conda environment. */
#define TOOLKIT_SUBFOLDERS "bin", "bin\\x64", "bin\\x86_64"
#define CONDA_SUBFOLDERS "Library\\bin", "Library\\bin\\x64", "bin"
#define LIBRARIES_SPAN_SUBFOLDERS true /* each that exists may have some of them */

/* What messages call the places in which the loader looks for a bare name. */
#define SYSTEM_PLACE_NAME "the DLL folders of the process and System32"

/* PATH is searched too. Each of its UTF-16 units may take three bytes in UTF-8. */
#define PATH_HAS_LIBRARIES true
#define MAX_VARIABLE_LENGTH 32768
#define WINDOWS_PATH_SIZE (3 * MAX_VARIABLE_LENGTH)

/* The functions that the wrapper imports. The compiler ignores FROM, but an import library for each DLL is made from
 * the lines that start with it.
 */
#define FROM(dll)
FROM(KERNEL32) int CloseHandle(void *handle);
FROM(KERNEL32) void *CreateThread(void *attributes, size_t stack_size, unsigned (*start)(void *), void *parameter,
                                  unsigned flags, unsigned *thread_id);
FROM(KERNEL32) unsigned FormatMessageW(unsigned flags, const void *source, unsigned message_id, unsigned language_id,
                                       WCHAR *buffer, unsigned size, void *arguments);
FROM(KERNEL32) int FreeLibrary(void *module);
FROM(KERNEL32) unsigned GetEnvironmentVariableW(const WCHAR *name, WCHAR *buffer, unsigned size);
FROM(KERNEL32) unsigned GetFileAttributesW(const WCHAR *path);
FROM(KERNEL32) unsigned GetFullPathNameW(const WCHAR *path, unsigned size, WCHAR *buffer, WCHAR **file_part);
FROM(KERNEL32) unsigned GetLastError(void);
FROM(KERNEL32) unsigned GetModuleFileNameW(void *module, WCHAR *buffer, unsigned size);
FROM(KERNEL32) int GetModuleHandleExW(unsigned flags, const void *name_or_address, void **module);
FROM(KERNEL32) void *GetProcAddress(void *module, const char *name);
FROM(KERNEL32) void *GetStdHandle(int stream);
FROM(KERNEL32) void *LoadLibraryExW(const WCHAR *path, void *reserved, unsigned flags);
FROM(KERNEL32) int MultiByteToWideChar(unsigned code_page, unsigned flags, const char *text, int length, WCHAR *buffer,
                                       int size);
FROM(KERNEL32) void SetLastError(unsigned error);
FROM(KERNEL32) int SetThreadErrorMode(unsigned mode, unsigned *old_mode);
FROM(KERNEL32) unsigned WaitForSingleObject(void *handle, unsigned milliseconds);
FROM(KERNEL32) int WideCharToMultiByte(unsigned code_page, unsigned flags, const WCHAR *text, int length, char *buffer,
                                       int size, void *default_character, void *used_default);
FROM(KERNEL32) int WriteConsoleW(void *console, const WCHAR *text, unsigned length, unsigned *written, void *reserved);
FROM(KERNEL32) int WriteFile(void *file, const char *data, unsigned size, unsigned *written, void *overlapped);
FROM(ntdll) void __chkstk(void); /* the compiler calls this in a function with a large stack frame */
FROM(ntdll) int RtlIsCriticalSectionLockedByThread(void *critical_section);
FROM(ntdll) void *RtlImageDirectoryEntryToData(void *module, unsigned char is_mapped_as_image, unsigned short directory,
                                               unsigned *size);
FROM(ucrtbase) int __stdio_common_vsprintf(unsigned long long options, char *buffer, size_t size, const char *format,
                                           void *locale, va_list arguments);
FROM(ucrtbase) char *_strdup(const char *);
FROM(ucrtbase) int _stricmp(const char *, const char *);
FROM(ucrtbase) int atoi(const char *);
FROM(ucrtbase) void *calloc(size_t, size_t);
FROM(ucrtbase) void free(void *);
FROM(ucrtbase) void *malloc(size_t);
FROM(ucrtbase) void *memcpy(void *, const void *, size_t);
FROM(ucrtbase) void *memset(void *, int, size_t);
FROM(ucrtbase) char *strcat(char *, const char *);
FROM(ucrtbase) char *strchr(const char *, int);
FROM(ucrtbase) int strcmp(const char *, const char *);
FROM(ucrtbase) size_t strlen(const char *);
FROM(ucrtbase) char *strrchr(const char *, int);
FROM(ucrtbase) size_t strspn(const char *, const char *);
FROM(ucrtbase) char *strstr(const char *, const char *);
FROM(ucrtbase) char *strtok_s(char *, const char *, char **);
#define strtok_r strtok_s

enum {
    GET_MODULE_HANDLE_EX_FLAG_PIN = 0x1,
    GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT = 0x2,
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS = 0x4,
};

/* text.c */
int vsnprintf(char *buffer, size_t size, const char *format, va_list arguments);
int snprintf(char *buffer, size_t size, const char *format, ...) __attribute__((format(printf, 3, 4)));
bool to_utf8(const WCHAR *text, char *buffer, size_t size);
int to_utf16(const char *text, WCHAR *buffer, int size);
WCHAR *to_api_path(const char *path, WCHAR buffer[PATH_MAX]);
char *absolute_utf8_path(const WCHAR *path);

/* A folder of the wheel that holds a copy of the wrapper, and the way from there to site-packages. */
struct wrapper_folder {
    const char *path_suffix; /* how the folder's path ends once the wheel is installed */
    const char *site_suffix; /* what to put in the place of that, to get the path of site-packages */
};
/* Generated in "tables.c". The longest suffix comes first, and a NULL one ends the table. */
extern const struct wrapper_folder wrapper_folders[];
