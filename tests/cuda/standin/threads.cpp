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
enum stage { READY, AT_WARP, AT_BLOCK, AT_CLUSTER, DONE };

enum { MOST_SHARED = 224 << 10, MOST_BLOCKS = 8, MOST_COPIES = 64, COPY_BYTES = 16 };

struct thread {
    void *stack_top;
    stage at;
    unsigned exchanges, has_waited, copies_begun, copies_done, groups, arrivals, waits;
};

struct pending_copy {
    void *to;
    const void *from;
    unsigned group;
};

/* Those of one cluster. */
struct block {
    thread threads[MOST_THREADS];
    pending_copy copies[MOST_THREADS][MOST_COPIES];
    alignas(16) void *stacks[MOST_THREADS][STACK_WORDS];
    char *memory;
} blocks[MOST_BLOCKS];

thread *threads;
pending_copy (*copies)[MOST_COPIES];
lane_words shared[2][MOST_THREADS]; /* in turns, since a lane goes on while others still read */
void *scheduler;
const launch *running;

void pause_at(stage where) {
    threads[threadIdx.x].at = where;
    switch_stack(&threads[threadIdx.x].stack_top, scheduler);
}

void thread_main() {
    running->what->run(running->args.data());
    const thread &t = threads[threadIdx.x];
    REQUIRE(t.has_waited && t.copies_done == t.copies_begun && t.arrivals == t.waits);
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

/* Each block's shared memory ends at a guard page. */
void start_block(unsigned rank) {
    static char *const room = (char *)mmap(nullptr, 2L * MOST_BLOCKS * MOST_SHARED, PROT_NONE,
                                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    block &b = blocks[rank];
    char *start = room + 2L * rank * MOST_SHARED;
    REQUIRE(b.memory || !mprotect(start, MOST_SHARED, PROT_READ | PROT_WRITE));
    b.memory =
        (char *)memset(start + MOST_SHARED - running->shared_bytes, 0xff, running->shared_bytes);
    for (unsigned i = 0; i < blockDim.x; i++) {
        void **entry_point = &b.stacks[i][STACK_WORDS - 2];
        *entry_point = (void *)thread_main;
        b.threads[i] = {entry_point - SAVED_REGISTERS, READY};
    }
}

/* Until it ends, which spoils its memory, or waits for its cluster. */
bool run_block(block &b) {
    threads = b.threads;
    copies = b.copies;
    shared_memory = b.memory;
    for (unsigned waiting = blockDim.x; waiting;) {
        for (unsigned first = 0; first < blockDim.x; first += LANES)
            run_warp(first);
        waiting = count_at(0, blockDim.x, AT_BLOCK);
        REQUIRE(waiting == 0 || waiting == blockDim.x);
    }
    unsigned done = count_at(0, blockDim.x, DONE);
    REQUIRE(done == 0 || done == blockDim.x);
    if (done && running->cluster > 1)
        memset(b.memory, 0xff, running->shared_bytes);
    return done;
}

void run_cluster(unsigned first) {
    for (unsigned rank = 0; rank < running->cluster; rank++)
        start_block(rank);
    for (unsigned done = 0; !done;) {
        for (unsigned rank = 0; rank < running->cluster; rank++) {
            blockIdx.x = first + rank;
            done += run_block(blocks[rank]);
        }
        REQUIRE(done == 0 || done == running->cluster);
    }
}

} // namespace

void wait_for_block() {
    pause_at(AT_BLOCK);
}

bool any_in_block(bool own) {
    static bool votes[MOST_THREADS];
    votes[threadIdx.x] = own;
    wait_for_block();
    bool any = std::count(votes, votes + blockDim.x, true);
    wait_for_block();
    return any;
}

void arrive_in_cluster() {
    threads[threadIdx.x].arrivals++;
}

void wait_for_cluster() {
    thread &t = threads[threadIdx.x];
    REQUIRE(++t.waits == t.arrivals);
    pause_at(AT_CLUSTER);
}

const char *shared_memory_of(unsigned rank) {
    REQUIRE(rank < running->cluster);
    return blocks[rank].memory;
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
void run_grid(const launch &l) {
    REQUIRE(l.shared_bytes <= MOST_SHARED && l.cluster <= MOST_BLOCKS && l.blocks % l.cluster == 0);
    REQUIRE(l.threads > 0 && l.threads <= MOST_THREADS && l.threads % LANES == 0);
    running = &l;
    blockDim.x = l.threads;
    for (unsigned end = l.blocks; end; end -= l.cluster)
        run_cluster(end - l.cluster);
}
