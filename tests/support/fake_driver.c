/* A stand-in for the NVIDIA driver and NVML, written from the manuals of the CUDA Driver API and of NVML.
 *
 * It is built as libcuda.so.1 and libnvidia-ml.so.1, or as nvcuda.dll and nvml.dll. Device memory is the host's, and
 * it runs no kernel. Environment variables say which machine it plays:
 *
 *   FAKE_GPUS      the GPUs' compute capabilities, such as "90,90,80"
 *   FAKE_CUDA      what cuDriverGetVersion gives, such as 12080 for CUDA 12.8
 *   FAKE_INIT      what cuInit returns
 *   FAKE_NVML      what nvmlInit returns
 *   FAKE_CONTEXT   what creating a context returns
 *   FAKE_LOAD      what loading a module returns; -1 crashes
 *   FAKE_JIT       the milliseconds that compiling one image of PTX, NVIDIA's intermediate code, takes
 *   FAKE_FREE      the first GPU's free MiB; the second has twice as much, and so on
 *
 * For Windows, the functions to export are found as the lines that start with `int cu` or `int nvml`.
 */
#ifdef _WIN32 /* where it is built with no headers */
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
typedef unsigned long long size_t;
char *getenv(const char *);
int atoi(const char *);
int _snprintf(char *, size_t, const char *, ...);
long strtol(const char *, char **, int);
void *malloc(size_t);
void *memcpy(void *, const void *, size_t);
void *memset(void *, int, size_t);
void Sleep(unsigned);
#define snprintf _snprintf
#define usleep(microseconds) Sleep((microseconds) / 1000)
#define abort() return atoi((char *)1) /* a crash in a tail call, as this code has no unwind data */
#else
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#endif

enum {
    SUCCESS = 0,
    CUDA_ERROR_INVALID_VALUE = 1,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_INVALID_DEVICE = 101,
    CUDA_ERROR_INVALID_IMAGE = 200,
    CUDA_ERROR_INVALID_CONTEXT = 201,
    CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
    CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
};
enum { COMPUTE_CAPABILITY_MAJOR = 75, COMPUTE_CAPABILITY_MINOR = 76 };
enum { MAX_GPUS = 8, NO_GPU = -1, DEFAULT_CUDA_VERSION = 13000 };

static int capabilities[MAX_GPUS]; /* of the visible GPUs, such as 90 */
static int gpu_count;              /* 0 until cuInit has found some */
static int current_gpu = NO_GPU;

/* Return the number in an environment variable, or `fallback` if it is not set. */
static int setting(const char *name, int fallback) {
    const char *value = getenv(name);
    if (!value) {
        return fallback;
    }
    return atoi(value);
}

/* Read the numbers of a list such as "90,80", which may be NULL, and return how many it has. */
static int parse_list(const char *text, int numbers[MAX_GPUS]) {
    int count = 0;
    while (text && count < MAX_GPUS) {
        char *end;
        int number = strtol(text, &end, 10);
        if (end == text) {
            break;
        }
        numbers[count++] = number;
        text = *end == ',' ? end + 1 : end;
    }
    return count;
}

/* Fill in `capabilities` with the GPUs that CUDA_VISIBLE_DEVICES leaves, and return how many they are. */
static int find_visible_gpus(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (!visible) {
        return parse_list(getenv("FAKE_GPUS"), capabilities);
    }
    int installed[MAX_GPUS];
    int installed_count = parse_list(getenv("FAKE_GPUS"), installed);
    int indexes[MAX_GPUS];
    int index_count = parse_list(visible, indexes);
    for (int position = 0; position < index_count; position++) {
        int index = indexes[position];
        if (index < 0 || index >= installed_count) {
            return position; /* an invalid index ends the list */
        }
        capabilities[position] = installed[index];
    }
    return index_count;
}

int cuDriverGetVersion(int *version) {
    *version = setting("FAKE_CUDA", DEFAULT_CUDA_VERSION);
    return SUCCESS;
}

int cuInit(unsigned flags) {
    int failure = setting("FAKE_INIT", SUCCESS);
    if (failure) {
        return failure;
    }
    gpu_count = find_visible_gpus();
    if (flags) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    return gpu_count ? SUCCESS : CUDA_ERROR_NO_DEVICE;
}

int cuDeviceGetCount(int *count) {
    if (!gpu_count) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    *count = gpu_count;
    return SUCCESS;
}

int cuDeviceGet(int *device, int ordinal) {
    if (!gpu_count) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    if (ordinal >= gpu_count) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    *device = ordinal;
    return SUCCESS;
}

int cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, size, "Fake %d", capabilities[device]);
    return SUCCESS;
}

int cuDeviceGetPCIBusId(char *bus_id, int size, int device) {
    snprintf(bus_id, size, "0000:%02x:00.0", device);
    return SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    if (attribute == COMPUTE_CAPABILITY_MAJOR) {
        *value = capabilities[device] / 10;
        return SUCCESS;
    }
    if (attribute == COMPUTE_CAPABILITY_MINOR) {
        *value = capabilities[device] % 10;
        return SUCCESS;
    }
    return CUDA_ERROR_INVALID_VALUE;
}

/* A context is the address of its GPU's entry in `capabilities`. */
int cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = &capabilities[device];
    return setting("FAKE_CONTEXT", SUCCESS);
}

int cuCtxSetCurrent(int *context) {
    current_gpu = context - capabilities;
    return SUCCESS;
}

int cuCtxSynchronize(void) {
    return current_gpu == NO_GPU ? CUDA_ERROR_INVALID_CONTEXT : SUCCESS;
}

int cuMemAlloc_v2(void **pointer, size_t size) {
    if (current_gpu == NO_GPU) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    *pointer = malloc(size);
    return SUCCESS;
}

int cuMemcpyHtoD_v2(void *destination, const void *source, size_t size) {
    memcpy(destination, source, size);
    return SUCCESS;
}

int cuMemcpyDtoH_v2(void *destination, const void *source, size_t size) {
    memcpy(destination, source, size);
    return SUCCESS;
}

#define FATBIN_MAGIC 0xBA55ED50
#define ARCH_SPECIFIC_FLAG 0x100000 /* of a target such as sm_90a */
enum { KIND_PTX = 1, KIND_MACHINE_CODE = 2 };

/* A fatbin, the container of GPU code, is this header and then its images. An image is the code for one GPU target. */
struct fatbin_header {
    uint32_t magic;
    uint16_t version;
    uint16_t header_size;
    uint64_t images_size;
};

struct image_header {
    uint16_t kind;
    uint16_t version;
    uint32_t header_size;
    uint64_t payload_size;
    uint32_t compressed_size;
    uint32_t options;
    uint16_t isa_minor;
    uint16_t isa_major;
    uint32_t capability;
    uint64_t name;
    uint64_t flags;
};

/* Return whether an image is for this GPU or an older one. An arch-specific image is for that one GPU. */
static int is_for_gpu(const struct image_header *image, int capability) {
    if (image->flags & ARCH_SPECIFIC_FLAG) {
        return (int)image->capability == capability;
    }
    return (int)image->capability <= capability;
}

/* Return whether the driver knows an image's version of PTX. CUDA 13.0 has PTX 9.0. */
static int knows_ptx(const struct image_header *image) {
    int needed_cuda = (image->isa_major + 4) * 1000 + image->isa_minor * 10;
    return needed_cuda <= setting("FAKE_CUDA", DEFAULT_CUDA_VERSION);
}

/* Machine code runs only on GPUs with the same major capability. PTX, the intermediate code, runs on any later GPU. */
int cuModuleLoadData(void **module, const struct fatbin_header *fatbin) {
    if (current_gpu == NO_GPU) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    int failure = setting("FAKE_LOAD", SUCCESS);
    if (failure < 0) {
        abort();
    }
    if (failure) {
        return failure;
    }
    if (fatbin->magic != FATBIN_MAGIC) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    *module = (void *)fatbin;

    int capability = capabilities[current_gpu];
    int status = CUDA_ERROR_NO_BINARY_FOR_GPU;
    const char *next = (const char *)(fatbin + 1);
    const char *end = next + fatbin->images_size;
    while (next < end) {
        const struct image_header *image = (const void *)next;
        next += image->header_size + image->payload_size;
        if (!is_for_gpu(image, capability)) {
            continue;
        }
        if (image->kind == KIND_MACHINE_CODE && (int)image->capability / 10 == capability / 10) {
            return SUCCESS;
        }
        if (image->kind == KIND_PTX && status != SUCCESS) {
            status = knows_ptx(image) ? SUCCESS : CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
        }
    }
    if (status == SUCCESS) {
        usleep(1000 * setting("FAKE_JIT", 0));
    }
    return status;
}

/* The linker. Every part must suit the GPU, and the first stands for the outcome. */
static const struct fatbin_header *first_part;

int cuLinkCreate_v2(unsigned option_count, void *options, void *values, void **link) {
    first_part = 0;
    *link = &first_part;
    return SUCCESS;
}

int cuLinkAddData_v2(void *link, int type, const struct fatbin_header *part, size_t size) {
    void *module;
    if (size != sizeof *part + part->images_size) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    if (!first_part) {
        first_part = part;
    }
    return cuModuleLoadData(&module, part);
}

int cuLinkComplete(void *link, const void **image, size_t *size) {
    *image = first_part;
    return SUCCESS;
}

int cuLinkDestroy(void *link) {
    return SUCCESS;
}

int cuModuleGetFunctionCount(unsigned *count, void *module) {
    *count = 1;
    return module ? SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

int cuModuleUnload(void *module) {
    return module ? SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

int nvmlInit_v2(void) {
    return setting("FAKE_NVML", SUCCESS);
}

int nvmlSystemGetDriverVersion(char *version, unsigned size) {
    snprintf(version, size, "580.95.05");
    return SUCCESS;
}

/* NVML sees every GPU, whatever CUDA_VISIBLE_DEVICES says. */
int nvmlDeviceGetCount_v2(unsigned *count) {
    int installed[MAX_GPUS];
    *count = parse_list(getenv("FAKE_GPUS"), installed);
    return SUCCESS;
}

/* A GPU's handle is its bus number plus one. */
int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, size_t *device) {
    const char *bus = bus_id + sizeof "0000:" - 1;
    *device = 1 + strtol(bus, 0, 16);
    return SUCCESS;
}

struct memory_info {
    uint64_t total;
    uint64_t free;
    uint64_t used;
};

int nvmlDeviceGetMemoryInfo(size_t device, struct memory_info *memory) {
    const uint64_t mebibyte = 1 << 20;
    memory->total = 80 * 1024 * mebibyte;
    memory->free = device * setting("FAKE_FREE", 1024) * mebibyte;
    memory->used = memory->total - memory->free;
    return SUCCESS;
}
