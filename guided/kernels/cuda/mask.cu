// Sets the logits of banned tokens to -inf.
//
// Logits are handled as bit patterns, so no header is needed (NVRTC has none) and an allowed NaN
// keeps its payload. Threads share nothing, which lets the tests run this file as host C++.

typedef long long Index;

// Mirrored by `Job` in launch.py. Strides count elements.
struct Job {
    void* logits;
    const unsigned* words;  // The mask of each slot.
    const int* rows;  // The row of each slot, or null if slot s is row s.
    Index slots;
    Index tokens;
    Index row_stride;
    Index mask_words;
    Index mask_stride;
};

// Mirrored in launch.py. With two chunks, a thread has a second load under way while it waits.
constexpr int THREADS_PER_BLOCK = 128;
constexpr int CHUNKS_PER_THREAD = 2;
// Where a word bans no more tokens than this, storing each is quicker than rewriting its chunk.
constexpr int FEW_BANNED = 6;

// The widest load or store that a GPU has.
template <typename Bits>
struct alignas(16) Chunk {
    static constexpr int size = 16 / sizeof(Bits);
    static constexpr unsigned all_allowed = (1u << size) - 1;
    Bits values[size];
};

// Masks the thread's share of a block that lies wholly within its row and its mask. The block
// starts at `logits`, and at bit `shift` of `mask`.
template <typename Bits>
__device__ inline void mask_inside(Bits* logits, const unsigned* mask, unsigned shift,
                                   Bits minus_infinity) {
    constexpr int size = Chunk<Bits>::size;
    constexpr unsigned all_allowed = Chunk<Bits>::all_allowed;
    Chunk<Bits>* const places = reinterpret_cast<Chunk<Bits>*>(logits) + threadIdx.x;
    const unsigned bit = shift + threadIdx.x * size;
    unsigned allowed[CHUNKS_PER_THREAD];
    bool has_few[CHUNKS_PER_THREAD];
    Chunk<Bits> chunks[CHUNKS_PER_THREAD] = {};

    // Three loops, so that each load is under way before the first of its kind is waited for.
#pragma unroll
    for (int n = 0; n < CHUNKS_PER_THREAD; ++n) {
        const unsigned* const word = mask + bit / 32 + n * (THREADS_PER_BLOCK * size / 32);
        unsigned bits = word[0] >> bit % 32;
        if (bit % 32 + size > 32) bits |= word[1] << (32 - bit % 32);
        allowed[n] = bits & all_allowed;
        has_few[n] = __popc(~word[0]) <= FEW_BANNED;
    }
#pragma unroll
    for (int n = 0; n < CHUNKS_PER_THREAD; ++n) {
        // A wholly banned chunk is written without being read.
        if (!has_few[n] && allowed[n]) chunks[n] = places[n * THREADS_PER_BLOCK];
    }
#pragma unroll
    for (int n = 0; n < CHUNKS_PER_THREAD; ++n) {
        Chunk<Bits>& place = places[n * THREADS_PER_BLOCK];
        if (has_few[n]) {
#pragma unroll 1
            for (unsigned banned = allowed[n] ^ all_allowed; banned; banned &= banned - 1) {
                place.values[__ffs(banned) - 1] = minus_infinity;
            }
            continue;
        }
#pragma unroll
        for (int i = 0; i < size; ++i) {
            if (!(allowed[n] >> i & 1)) chunks[n].values[i] = minus_infinity;
        }
        place = chunks[n];
    }
}

// Masks a chunk's worth of tokens from `first` on, in a block that sticks out of its row, into
// memory that is not ours to rewrite, or out of its mask, which bans the tokens there.
template <typename Bits>
__device__ inline void mask_edge(Bits* row, const unsigned* mask, Index first, const Job& job,
                                 Bits minus_infinity) {
    constexpr int size = Chunk<Bits>::size;
    unsigned words[size];
#pragma unroll
    for (int i = 0; i < size; ++i) {
        const Index word = (first >> 5) + i * (THREADS_PER_BLOCK / 32);
        words[i] = word >= 0 && word < job.mask_words ? mask[word] : 0u;
    }
#pragma unroll
    for (int i = 0; i < size; ++i) {
        const Index token = first + i * THREADS_PER_BLOCK;
        if (token >= 0 && token < job.tokens && !(words[i] >> (first & 31) & 1)) {
            row[token] = minus_infinity;
        }
    }
}

template <typename Bits>
__device__ inline void mask_slots(const Job& job, Bits minus_infinity) {
    constexpr int span = THREADS_PER_BLOCK * CHUNKS_PER_THREAD * Chunk<Bits>::size;
    // A grid is at most 65,535 blocks high, and a batch may be higher.
#pragma unroll 1
    for (Index slot = blockIdx.y; slot < job.slots; slot += gridDim.y) {
        const Index number = job.rows ? job.rows[slot] : slot;
        Bits* const row = static_cast<Bits*>(job.logits) + number * job.row_stride;
        const unsigned* const mask = job.words + slot * job.mask_stride;

        // Blocks follow the alignment of memory, not the start of the row, so that the rows of an
        // odd-sized vocabulary are vectorised too. The first block may then begin before token 0.
        const Index lead = reinterpret_cast<unsigned long long>(row) % 16 / sizeof(Bits);
        const Index start = Index(blockIdx.x) * span - lead, end = start + span;
        if (start >= 0 && end <= job.tokens && end <= 32 * job.mask_words) {
            mask_inside(row + start, mask + (start >> 5), unsigned(start & 31), minus_infinity);
            continue;
        }
#pragma unroll 1  // With more than 32 registers each, fewer threads would run at once.
        for (Index first = start + threadIdx.x; first < end; first += span / CHUNKS_PER_THREAD) {
            mask_edge(row, mask, first, job, minus_infinity);
        }
    }
}

extern "C" {
__global__ void mask_float16(Job job) { mask_slots<unsigned short>(job, 0xFC00); }
__global__ void mask_bfloat16(Job job) { mask_slots<unsigned short>(job, 0xFF80); }
__global__ void mask_float32(Job job) { mask_slots<unsigned>(job, 0xFF800000); }
}
