/* What libFuzzer calls, and what it offers. */
#ifndef LINNET_TESTS_FUZZ_H
#define LINNET_TESTS_FUZZ_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

/* Small, so that no single step computes for long. */
enum { FUZZ_MEMORY_LIMIT = 2 << 20 };

#endif
