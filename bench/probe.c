/* What the benchmark needs in C: a call loop with no Python in it, and the machine's peaks. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#define EXPORTED __attribute__((visibility("default")))

/* Both runtimes' run functions take up to eight pointers or sizes, and return null on success. */
typedef void *run_function(size_t, size_t, size_t, size_t, size_t, size_t, size_t, size_t);

/* Seconds for each call, or -1 if one failed. */
EXPORTED double time_calls(run_function *run, const size_t *a, size_t count);
/* Seconds for one call that makes its outputs, and for releasing them. */
EXPORTED double time_and_release(run_function *run, const size_t *a, void **outputs, size_t count,
                                 void (*release)(void *));
/* Flop/s of one thread, with nothing but independent multiply-adds. 0 for a set that has none. */
EXPORTED double fma_rate(const char *isa, size_t rounds);
/* Bytes a second that one thread reads from memory. */
EXPORTED double read_rate(const uint64_t *words, size_t count);

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

double time_calls(run_function *run, const size_t *a, size_t count) {
    double start = now();
    for (size_t i = 0; i < count; i++)
        if (run(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]))
            return -1;
    return (now() - start) / (double)count;
}

double time_and_release(run_function *run, const size_t *a, void **outputs, size_t count,
                        void (*release)(void *)) {
    double start = now();
    if (run(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]))
        return -1;
    for (size_t i = 0; i < count; i++) {
        release(outputs[i]);
        outputs[i] = NULL;
    }
    return now() - start;
}

#ifdef __x86_64__

enum { CHAINS = 12 };

/* Twelve chains, in registers 0 to 11, are more than any core's latency times its width. */
#define FMA_LOOP(kind, rounds)                                                                     \
    __asm__ volatile("vzeroall\n1:\n.irp chain,0,1,2,3,4,5,6,7,8,9,10,11\n"                        \
                     "vfmadd231ps %%" kind "15, %%" kind "14, %%" kind "\\chain\n.endr\n"          \
                     "dec %0\njnz 1b\nvzeroupper"                                                  \
                     : "+r"(rounds)                                                                \
                     :                                                                             \
                     : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",       \
                       "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

double fma_rate(const char *isa, size_t rounds) {
    double operations = 2.0 * CHAINS * (double)rounds, start = now();
    if (strcmp(isa, "avx512") == 0) {
        FMA_LOOP("zmm", rounds);
        return 16 * operations / (now() - start);
    }
    if (strcmp(isa, "avx2") != 0)
        return 0;
    FMA_LOOP("ymm", rounds);
    return 8 * operations / (now() - start);
}

#else

double fma_rate(const char *isa, size_t rounds) {
    (void)isa;
    (void)rounds;
    return 0;
}

#endif

/* Like a product's kernel it reads ahead, in two streams. */
double read_rate(const uint64_t *words, size_t count) {
    enum { LINE = 8, AHEAD = 32 * LINE };
    uint64_t sum = 0;
    double start = now();
    for (size_t i = 0, half = count / 2; i + AHEAD < half; i += LINE) {
        __builtin_prefetch(words + i + AHEAD);
        __builtin_prefetch(words + half + i + AHEAD);
        sum += words[i] + words[half + i];
    }
    __asm__ volatile("" : : "r"(sum));
    return (double)(count * sizeof *words) / (now() - start);
}
