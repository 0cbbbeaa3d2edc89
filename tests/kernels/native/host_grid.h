// Runs mask.cu on the CPU, one GPU thread after another.
#include <string.h>

struct Dimensions {
    unsigned x, y;
};
static thread_local Dimensions gridDim, blockIdx, threadIdx;

#define __device__
#define __global__
#define __popc __builtin_popcount
#define __ffs __builtin_ffs
#include "mask.cu"

typedef void (*EntryPoint)(Job);

static EntryPoint find_entry_point(const char* name) {
    if (!strcmp(name, "mask_float16")) return mask_float16;
    if (!strcmp(name, "mask_bfloat16")) return mask_bfloat16;
    if (!strcmp(name, "mask_float32")) return mask_float32;
    return nullptr;
}

static void run_grid(EntryPoint entry_point, Dimensions grid, unsigned threads, const Job& job) {
    gridDim = grid;
    for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
        for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
            for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) entry_point(job);
        }
    }
}
