// Sets the logits of banned tokens to -inf.
//
// Logits are handled as bit patterns, so no header is needed (NVRTC has none) and an allowed NaN
// keeps its payload. Threads share nothing, which lets the tests run this file as host C++.

typedef long long Index;

// Mirrored by `Job` in launch.py. Strides count elements.
struct Job {
    void* logits;
    const unsigned* words;
    const int* rows;  // The row of each slot, or null if slot s is row s.
    Index slots;
    Index tokens;
    Index row_stride;
    Index mask_words;
    Index mask_stride;
};

// What one thread handles: the widest load or store that a GPU has.
template <typename Bits>
struct alignas(16) Chunk {
    static constexpr int size = 16 / sizeof(Bits);
    Bits values[size];
};

// Words outside the mask read as zero, which bans the logits beyond it.
__device__ inline unsigned word_at(const unsigned* mask, Index words, Index word) {
    return word >= 0 && word < words ? mask[word] : 0u;
}

// Bit i of the result, for i < count, says whether token first + i is allowed.
__device__ inline unsigned bits_from(const unsigned* mask, Index words, Index first, int count) {
    const int shift = int(first & 31);
    unsigned bits = word_at(mask, words, first >> 5) >> shift;
    if (shift + count > 32) bits |= word_at(mask, words, (first >> 5) + 1) << (32 - shift);
    return bits & ((1u << count) - 1);
}

template <typename Bits>
__device__ inline void mask_chunk(const Job& job, Index slot, Index chunk, Bits minus_infinity) {
    constexpr int size = Chunk<Bits>::size;
    const Index row = job.rows ? job.rows[slot] : slot;
    Bits* const logits = static_cast<Bits*>(job.logits) + row * job.row_stride;
    const unsigned* const mask = job.words + row * job.mask_stride;

    // Chunks follow the alignment of memory, not the start of the row, so that the rows of an
    // odd-sized vocabulary are vectorised too. The first chunk may then begin before token 0.
    const Index lead = reinterpret_cast<unsigned long long>(logits) % 16 / sizeof(Bits);
    const Index first = chunk * size - lead;
    if (first >= job.tokens) return;

    const unsigned allowed = bits_from(mask, job.mask_words, first, size);
    if (allowed == (1u << size) - 1) return;

    if (first >= 0 && first + size <= job.tokens) {
        Chunk<Bits>* const place = reinterpret_cast<Chunk<Bits>*>(logits + first);
        Chunk<Bits> masked = {};
        if (allowed) masked = *place;  // A wholly banned chunk is written without being read.
#pragma unroll
        for (int i = 0; i < size; ++i) {
            if (!(allowed >> i & 1)) masked.values[i] = minus_infinity;
        }
        *place = masked;
        return;
    }
    // The chunk sticks out of the row, into memory that is not ours to rewrite.
    for (int i = 0; i < size; ++i) {
        const Index token = first + i;
        if (token >= 0 && token < job.tokens && !(allowed >> i & 1)) {
            logits[token] = minus_infinity;
        }
    }
}

template <typename Bits>
__device__ inline void mask_slots(const Job& job, Bits minus_infinity) {
    const Index chunk = Index(blockIdx.x) * blockDim.x + threadIdx.x;
    // A grid is at most 65,535 blocks high, and a batch may be higher.
#pragma unroll 1
    for (Index slot = blockIdx.y; slot < job.slots; slot += gridDim.y) {
        mask_chunk(job, slot, chunk, minus_infinity);
    }
}

extern "C" {
__global__ void mask_float16(Job job) { mask_slots<unsigned short>(job, 0xFC00); }
__global__ void mask_bfloat16(Job job) { mask_slots<unsigned short>(job, 0xFF80); }
__global__ void mask_float32(Job job) { mask_slots<unsigned>(job, 0xFF800000); }
}
