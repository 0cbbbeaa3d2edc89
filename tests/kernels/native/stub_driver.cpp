// Stands in for libcuda, with two GPUs whose memory is the host's. It enforces the driver's rules
// on contexts, images and grids, and runs the host build of the kernel in place of the image.
#include <elf.h>

#include "host_grid.h"

enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NO_BINARY_FOR_GPU = 209,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
};

struct Context {
    int device, major, minor;
};
struct Module {
    Context* context;
    char* image;
    size_t size;
};
struct Function {
    Context* context;
    EntryPoint entry_point;
};

static Context contexts[] = {{0, 8, 6}, {1, 9, 0}};
static bool initialized;
static thread_local Context* stack[8];
static thread_local int depth;

static Context* current() { return depth ? stack[depth - 1] : nullptr; }

extern "C" {

// For the tests to set and read.
char stub_failing_call[64];
int stub_failure = OUT_OF_MEMORY;
void* stub_last_stream;
int stub_last_device;
int stub_context_depth() { return depth; }

#define ENTER                                                        \
    if (!strcmp(stub_failing_call, __func__)) return stub_failure;  \
    if (!initialized) return NOT_INITIALIZED

int cuInit(unsigned flags) {
    initialized = true;
    ENTER;
    return flags ? INVALID_VALUE : SUCCESS;
}

int cuGetErrorName(int status, const char** name) {
    *name = status == OUT_OF_MEMORY    ? "CUDA_ERROR_OUT_OF_MEMORY"
            : status == INVALID_DEVICE ? "CUDA_ERROR_INVALID_DEVICE"
                                       : nullptr;
    return *name ? SUCCESS : INVALID_VALUE;
}

int cuDeviceGet(int* device, int ordinal) {
    ENTER;
    *device = ordinal;
    return ordinal == 0 || ordinal == 1 ? SUCCESS : INVALID_DEVICE;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
    ENTER;
    if (attribute != 75 && attribute != 76) return INVALID_VALUE;
    *value = attribute == 75 ? contexts[device].major : contexts[device].minor;
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(Context** context, int device) {
    ENTER;
    *context = &contexts[device];
    return SUCCESS;
}

int cuCtxGetCurrent(Context** context) {
    ENTER;
    *context = current();
    return SUCCESS;
}

int cuCtxPushCurrent_v2(Context* context) {
    ENTER;
    if (!context || depth == 8) return INVALID_CONTEXT;
    stack[depth++] = context;
    return SUCCESS;
}

int cuCtxPopCurrent_v2(Context** context) {
    if (!depth) return INVALID_CONTEXT;
    *context = stack[--depth];
    return SUCCESS;
}

int cuModuleLoadData(Module** module, const void* image) {
    ENTER;
    if (!current()) return INVALID_CONTEXT;
    const Elf64_Ehdr* header = static_cast<const Elf64_Ehdr*>(image);
    if (memcmp(image, ELFMAG, SELFMAG) || header->e_machine != EM_CUDA) return INVALID_IMAGE;
    // Version 8 of the format moved the architecture to the second byte of the flags.
    const int capability = header->e_flags >> (header->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xFF;
    if (capability != 10 * current()->major + current()->minor) return NO_BINARY_FOR_GPU;
    *module = new Module{current(), new char[header->e_shoff], header->e_shoff};
    memcpy((*module)->image, image, (*module)->size);
    return SUCCESS;
}

int cuModuleGetFunction(Function** function, Module* module, const char* name) {
    ENTER;
    if (module->context != current()) return INVALID_HANDLE;
    const bool in_image = memmem(module->image, module->size, name, strlen(name) + 1);
    if (!in_image || !find_entry_point(name)) return NOT_FOUND;
    *function = new Function{current(), find_entry_point(name)};
    return SUCCESS;
}

int cuLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   void* stream, void** arguments, void** extra) {
    ENTER;
    if (function->context != current()) return INVALID_HANDLE;
    if (!grid_x || !grid_y || grid_y > 65535 || !block_x || block_x > 1024) return INVALID_VALUE;
    if (grid_z != 1 || block_y != 1 || block_z != 1 || shared_bytes || extra) return INVALID_VALUE;
    stub_last_stream = stream;
    stub_last_device = current()->device;
    run_grid(function->entry_point, {grid_x, grid_y}, block_x, *static_cast<Job*>(arguments[0]));
    return SUCCESS;
}
}
