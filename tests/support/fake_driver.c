/* A stand-in for libcuda.so.1 and libnvidia-ml.so.1, or nvcuda.dll and nvml.dll, written from the CUDA Driver API and
 * NVML manuals.
 *
 * FAKE_GPUS      compute capabilities, such as "90,90,80"      FAKE_CUDA  cuDriverGetVersion's answer
 * FAKE_INIT      what cuInit returns                           FAKE_NVML  what nvmlInit returns
 * FAKE_CONTEXT   what creating a context returns               FAKE_JIT   milliseconds to compile one PTX image
 * FAKE_LOAD      what loading a module returns; -1 crashes      FAKE_FREE  the first GPU's free MiB
 * Device memory is the host's. It runs no kernel.
 */
#ifdef _WIN32 /* where it is built with no headers */
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t, size_t;
char *getenv(const char *);
int atoi(const char *), _snprintf(char *, size_t, const char *, ...);
long strtol(const char *, char **, int);
void *malloc(size_t), *memcpy(void *, const void *, size_t), *memset(void *, int, size_t), Sleep(unsigned);
#define snprintf _snprintf
#define usleep(time) Sleep((time) / 1000)
#define abort() return atoi((char *)1) /* a crash in a tail call, as this code has no unwind data */
#else
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#endif

static int gpus[8], count, started, current = -1;

static int number(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

static int list(const char *text, int *out) {
    int n = 0;
    for (char *end; text && n < 8 && (out[n] = strtol(text, &end, 10), end != text); text = end + (*end == ',')) n++;
    return n;
}

int cuDriverGetVersion(int *version) { return *version = number("FAKE_CUDA", 13000), 0; }

int cuInit(unsigned flags) {
    int all[8], chosen[8], total = list(getenv("FAKE_GPUS"), all);
    if (number("FAKE_INIT", 0)) return number("FAKE_INIT", 0);
    count = getenv("CUDA_VISIBLE_DEVICES") ? list(getenv("CUDA_VISIBLE_DEVICES"), chosen) : total;
    for (int i = 0; i < count; i++) {
        int at = getenv("CUDA_VISIBLE_DEVICES") ? chosen[i] : i;
        if (at < 0 || at >= total) count = i; /* an invalid index ends the list */
        else gpus[i] = all[at];
    }
    started = count > 0;
    return flags ? 1 : started ? 0 : 100;
}

int cuDeviceGetCount(int *out) { return started ? (*out = count, 0) : 3; }
int cuDeviceGet(int *device, int ordinal) { return !started ? 3 : ordinal < count ? (*device = ordinal, 0) : 101; }
int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "Fake %d", gpus[device]), 0; }
int cuDeviceGetPCIBusId(char *id, int size, int device) { return snprintf(id, size, "0000:%02x:00.0", device), 0; }
int cuDeviceGetAttribute(int *out, int attribute, int device) {
    return *out = attribute == 75 ? gpus[device] / 10 : gpus[device] % 10, attribute != 75 && attribute != 76;
}
int cuDevicePrimaryCtxRetain(void **context, int device) { return *context = &gpus[device], number("FAKE_CONTEXT", 0); }
int cuCtxSetCurrent(int *context) { return current = context - gpus, 0; }
int cuCtxSynchronize(void) { return current < 0 ? 201 : 0; }
int cuMemAlloc_v2(void **pointer, size_t size) { return current < 0 ? 201 : (*pointer = malloc(size), 0); }
int cuMemcpyHtoD_v2(void *to, const void *from, size_t size) { return memcpy(to, from, size), 0; }
int cuMemcpyDtoH_v2(void *to, const void *from, size_t size) { return memcpy(to, from, size), 0; }

struct entry {
    uint16_t kind, version;
    uint32_t header;
    uint64_t size;
    uint32_t packed, options;
    uint16_t minor, major;
    uint32_t sm;
    uint64_t name, flags;
};

/* Machine code runs within its major, PTX on any later GPU, and an `a` target on its own alone. */
int cuModuleLoadData(void **module, const char *image) {
    int status = 209, sm = gpus[current < 0 ? 0 : current], cuda = number("FAKE_CUDA", 13000);
    if (current < 0) return 201;
    if (number("FAKE_LOAD", 0) < 0) abort();
    if (number("FAKE_LOAD", 0)) return number("FAKE_LOAD", 0);
    if (*(uint32_t *)image != 0xBA55ED50) return 200;
    *module = (void *)image;
    for (const char *at = image + 16; at < image + 16 + *(uint64_t *)(image + 8);) {
        const struct entry *entry = (const void *)at;
        int fits = entry->flags & 0x100000 ? (int)entry->sm == sm : (int)entry->sm <= sm;
        if (fits && entry->kind == 2 && (int)entry->sm / 10 == sm / 10) return 0;
        if (fits && entry->kind == 1 && status) /* CUDA 13.0 has PTX 9.0 */
            status = (entry->major + 4) * 1000 + entry->minor * 10 > cuda ? 222 : 0;
        at += entry->header + entry->size;
    }
    if (status == 0) usleep(1000 * number("FAKE_JIT", 0));
    return status;
}

int cuModuleGetFunctionCount(unsigned *out, void *module) { return *out = 1, !module; }
int cuModuleUnload(void *module) { return !module; }

int nvmlInit_v2(void) { return number("FAKE_NVML", 0); }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { return snprintf(text, size, "580.95.05"), 0; }
int nvmlDeviceGetCount_v2(unsigned *out) { return *out = list(getenv("FAKE_GPUS"), (int[8]){0}), 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, size_t *device) { return *device = 1 + strtol(id + 5, 0, 16), 0; }
int nvmlDeviceGetMemoryInfo(size_t device, unsigned long long *memory) {
    return memory[0] = 80ull << 30, memory[1] = 1ull * device * number("FAKE_FREE", 1024) << 20,
           memory[2] = memory[0] - memory[1], 0;
}
