// Serves launches from standard input under the sanitizers, so that Python need not run under them.
//
// A request is a Header, a Job, and the bytes of its logits, words and rows. The reply is the bytes
// of the logits.
#include <sanitizer/asan_interface.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "host_grid.h"

struct Header {
    char entry_point[16];
    Index grid_x, grid_y, threads, stride_bytes, row_bytes, logits_bytes, words_bytes, rows_bytes;
};

// A copy of the sender's buffer that is aligned as the original is, and ends where its block ends.
struct Buffer {
    void* block;
    char* data;

    Buffer(const void* original, size_t size) {
        const size_t lead = reinterpret_cast<uintptr_t>(original) % 16;
        if (posix_memalign(&block, 16, lead + size)) abort();
        data = static_cast<char*>(block) + lead;
        if (fread(data, 1, size, stdin) != size) abort();
        ASAN_POISON_MEMORY_REGION(block, lead);
    }
    ~Buffer() { free(block); }
};

int main() {
    Header header;
    Job job;
    while (fread(&header, sizeof header, 1, stdin) && fread(&job, sizeof job, 1, stdin)) {
        Buffer logits(job.logits, header.logits_bytes);
        Buffer words(job.words, header.words_bytes);
        Buffer rows(job.rows, header.rows_bytes);
        job.logits = logits.data;
        job.words = reinterpret_cast<unsigned*>(words.data);
        if (job.rows) job.rows = reinterpret_cast<int*>(rows.data);

        // Even rewriting a value outside the chosen rows would race with whoever owns it.
        ASAN_POISON_MEMORY_REGION(logits.data, header.logits_bytes);
        for (Index slot = 0; slot < job.slots; ++slot) {
            const Index row = job.rows ? job.rows[slot] : slot;
            ASAN_UNPOISON_MEMORY_REGION(logits.data + row * header.stride_bytes, header.row_bytes);
        }
        const Dimensions grid = {unsigned(header.grid_x), unsigned(header.grid_y)};
        run_grid(find_entry_point(header.entry_point), grid, header.threads, job);

        ASAN_UNPOISON_MEMORY_REGION(logits.data, header.logits_bytes);
        fwrite(logits.data, 1, header.logits_bytes, stdout);
        fflush(stdout);
    }
}
