/* The device code, as nvcc packed it. */
__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        ".globl kernel_image\n"
        ".hidden kernel_image\n"
        "kernel_image:\n"
        ".incbin \"" KERNEL_IMAGE "\"\n"
        ".popsection\n");
