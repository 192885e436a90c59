/* Defines SYMBOL as a krm_kernel_source for the kernel NAME in the bundle FILE. There is no FILE if
 * none of the build's chips has that kernel. GCC 12 has no #embed. */
    .section .rodata
    .balign 8
.Limage:
#ifdef FILE
    .incbin FILE
#endif
.Lname:
    .asciz NAME

    .section .data.rel.ro, "aw"
    .balign 8
    .globl SYMBOL
    .hidden SYMBOL
SYMBOL:
    .quad .Limage, .Lname - .Limage, .Lname

    .section .note.GNU-stack, "", %progbits
