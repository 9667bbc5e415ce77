#include "threads.h"

#include "standin.h"

#include <algorithm>
#include <cstring>
#include <sys/mman.h>

coordinate threadIdx, blockIdx, blockDim;
char *shared_memory;

/* Sanitizers intercept swapcontext and longjmp, and the first makes a system call each time. */
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void **from, void *to);
asm(".pushsection .text\n"
    "switch_stack:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    "pop %rax; jmp *%rax\n"
    ".popsection\n");

namespace {

enum { LANES = 32, MOST_THREADS = 256, STACK_WORDS = 8192 + 24, SAVED_REGISTERS = 6 };
enum stage { READY, AT_WARP, AT_BLOCK, DONE };

enum { MOST_SHARED = 96 << 10, MOST_COPIES = 64, COPY_BYTES = 16 };

struct thread {
    void *stack_top;
    stage at;
    unsigned exchanges, has_waited, copies_begun, copies_done, groups;
};

struct pending_copy {
    void *to;
    const void *from;
    unsigned group;
} copies[MOST_THREADS][MOST_COPIES];

alignas(16) void *stacks[MOST_THREADS][STACK_WORDS];
thread threads[MOST_THREADS];
lane_words shared[2][MOST_THREADS]; /* in turns, since a lane goes on while others still read */
void *scheduler;
const kernel *running;
const void *arguments;

void pause_at(stage where) {
    threads[threadIdx.x].at = where;
    switch_stack(&threads[threadIdx.x].stack_top, scheduler);
}

void thread_main() {
    running->run(arguments);
    const thread &t = threads[threadIdx.x];
    REQUIRE(t.has_waited && t.copies_done == t.copies_begun);
    pause_at(DONE);
}

unsigned count_at(unsigned first, unsigned count, stage where) {
    return (unsigned)std::count_if(threads + first, threads + first + count,
                                   [=](const thread &t) { return t.at == where; });
}

void run_warp(unsigned first) {
    for (unsigned waiting = LANES; waiting;) {
        for (threadIdx.x = first; threadIdx.x < first + LANES; threadIdx.x++)
            if (threads[threadIdx.x].at != DONE)
                switch_stack(&scheduler, threads[threadIdx.x].stack_top);
        waiting = count_at(first, LANES, AT_WARP);
        REQUIRE(waiting == 0 || waiting == LANES);
    }
}

void run_block() {
    for (unsigned i = 0; i < blockDim.x; i++) {
        void **entry_point = &stacks[i][STACK_WORDS - 2];
        *entry_point = (void *)thread_main;
        threads[i] = {entry_point - SAVED_REGISTERS, READY};
    }
    for (unsigned waiting = blockDim.x; waiting;) {
        for (unsigned first = 0; first < blockDim.x; first += LANES)
            run_warp(first);
        waiting = count_at(0, blockDim.x, AT_BLOCK);
        REQUIRE(waiting == 0 || waiting == blockDim.x);
    }
}

} // namespace

void wait_for_block() {
    pause_at(AT_BLOCK);
}

void wait_for_previous_kernel() {
    threads[threadIdx.x].has_waited = true;
}

void copy_async(void *to, const void *from, bool exists) {
    thread &t = threads[threadIdx.x];
    REQUIRE(((uintptr_t)to | (uintptr_t)from) % COPY_BYTES == 0);
    REQUIRE(t.copies_begun - t.copies_done < MOST_COPIES);
    copies[threadIdx.x][t.copies_begun++ % MOST_COPIES] = {memset(to, 0xff, COPY_BYTES),
                                                           exists ? from : nullptr, t.groups};
}

void commit_copies() {
    threads[threadIdx.x].groups++;
}

void finish_copies(unsigned pending_groups) {
    static const char zeros[COPY_BYTES] = {};
    for (thread &t = threads[threadIdx.x]; t.copies_done < t.copies_begun; t.copies_done++) {
        const pending_copy &c = copies[threadIdx.x][t.copies_done % MOST_COPIES];
        if (c.group + pending_groups >= t.groups)
            return;
        memcpy(c.to, c.from ? c.from : zeros, COPY_BYTES);
    }
}

const lane_words *share_in_warp(const uint32_t *words, int count) {
    lane_words *turn = shared[threads[threadIdx.x].exchanges++ % 2];
    for (int i = 0; i < count; i++)
        turn[threadIdx.x][i] = words[i];
    pause_at(AT_WARP);
    return turn + threadIdx.x / LANES * LANES;
}

/* Blocks go backwards, since a GPU promises no order. */
void run_grid(const kernel &k, const void *args, unsigned blocks, unsigned thread_count,
              unsigned shared_bytes) {
    static char *const room =
        (char *)mmap(nullptr, 2 * MOST_SHARED, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(shared_bytes <= MOST_SHARED && !mprotect(room, MOST_SHARED, PROT_READ | PROT_WRITE));
    REQUIRE(thread_count > 0 && thread_count <= MOST_THREADS && thread_count % LANES == 0);
    running = &k;
    arguments = args;
    blockDim.x = thread_count;
    for (blockIdx.x = blocks; blockIdx.x--;) {
        shared_memory = (char *)memset(room + MOST_SHARED - shared_bytes, 0xff, shared_bytes);
        run_block();
    }
}
