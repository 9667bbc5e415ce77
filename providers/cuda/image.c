/* The device code, as nvcc packed it. */
#ifdef _WIN32
#define BEGIN_CONSTANTS ".section .rdata,\"dr\"\n"
#define END_CONSTANTS ".text\n"
#else
#define BEGIN_CONSTANTS ".pushsection .rodata\n.hidden kernel_image\n"
#define END_CONSTANTS ".popsection\n"
#endif

__asm__(BEGIN_CONSTANTS ".balign 64\n"
                        ".globl kernel_image\n"
                        "kernel_image:\n"
                        ".incbin \"" KERNEL_IMAGE "\"\n" END_CONSTANTS);
