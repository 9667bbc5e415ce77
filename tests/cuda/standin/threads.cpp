#include "threads.h"

#include "standin.h"

#include <algorithm>
#include <cstring>

coordinate threadIdx, blockIdx, blockDim;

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

struct thread {
    void *stack_top;
    stage at;
    unsigned exchanges;
};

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
        threads[i] = {entry_point - SAVED_REGISTERS, READY, 0};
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

const lane_words *share_in_warp(const uint32_t *words, int count) {
    lane_words *turn = shared[threads[threadIdx.x].exchanges++ % 2];
    for (int i = 0; i < count; i++)
        turn[threadIdx.x][i] = words[i];
    pause_at(AT_WARP);
    return turn + threadIdx.x / LANES * LANES;
}

/* Blocks go backwards, since a GPU promises no order. */
void run_grid(const kernel &k, const void *args, unsigned blocks, unsigned thread_count) {
    REQUIRE(thread_count > 0 && thread_count <= MOST_THREADS && thread_count % LANES == 0);
    running = &k;
    arguments = args;
    blockDim.x = thread_count;
    for (blockIdx.x = blocks; blockIdx.x--;)
        run_block();
}
