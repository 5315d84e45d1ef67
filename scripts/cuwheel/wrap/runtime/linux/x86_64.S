/* The functions that a wrapper exports, for Linux on x86-64.
 *
 * generated_sources.py writes "functions.inc". It has a `trampoline` or a `forward` line for each function, with the
 * function's name and its index in the table `functions`. Each line also adds one address, its slot, to the array
 * `cuwheel_slots`.
 *
 * A trampoline jumps to the address in its slot, so a call of a bound function costs one indirect jump. At first the
 * slot leads to `first_call`, which calls `cuwheel_bind` in bind.c to fill the slot. `first_call` preserves the stack
 * and every register that can carry an argument, so it works for any function without knowing its prototype.
 *
 * The wrapper is the library that `cuwheel wrap` adds to a wheel in place of its links to CUDA. To bind a function is
 * to find it in the real CUDA library, and store its address in its slot.
 */
#define SLOT_SIZE 8

/* The stack frame of `first_call`. With the return address it is a multiple of 16 bytes, as a call needs. */
#define XMM_SIZE 16
#define SAVED_XMM 0 /* xmm0 to xmm7 */
#define SAVED_RDI 128
#define SAVED_RSI 136
#define SAVED_RDX 144
#define SAVED_RCX 152
#define SAVED_R8 160
#define SAVED_R9 168
#define SAVED_RAX 176 /* in a variadic call, the number of vector arguments */
#define FRAME_SIZE 184

/* Define a function that is bound at its first call. */
        .macro trampoline name, index
        .text
        .globl \name
        .type \name, @function
        .p2align 4
\name:
        .cfi_startproc
        jmp *cuwheel_slots+SLOT_SIZE*\index(%rip)
1:      mov $\index, %r11d /* reached only while it is unbound; r11 carries no argument */
        jmp first_call
        .cfi_endproc
        .size \name, .-\name
        .data
        .quad 1b /* its slot, which starts out leading to the label above */
        .endm

/* Define a jump to a function of the static cudart that is linked into the wrapper.
 *
 * cudart's own symbols are hidden, so a `.symver` line in "functions.inc" exports the jump under the versioned name.
 */
        .macro forward name, index
        .text
        .globl cuwheel_forward_\index
        .type cuwheel_forward_\index, @function
        .p2align 4
cuwheel_forward_\index:
        .cfi_startproc
        jmp \name
        .cfi_endproc
        .size cuwheel_forward_\index, .-cuwheel_forward_\index
        .data
        .quad 0 /* an unused slot, which keeps the later ones at their indexes */
        .endm

        .data
        .p2align 3
        .globl cuwheel_slots
        .hidden cuwheel_slots
cuwheel_slots:
#include "functions.inc"

/* Bind the function whose index is in r11d, and jump to it with the caller's arguments. */
        .text
        .hidden cuwheel_bind
first_call:
        .cfi_startproc
        /* Save the argument registers. */
        sub $(FRAME_SIZE), %rsp
        .cfi_adjust_cfa_offset FRAME_SIZE
        .irp number, 0, 1, 2, 3, 4, 5, 6, 7
        movups %xmm\number, SAVED_XMM+XMM_SIZE*\number(%rsp)
        .endr
        mov %rdi, SAVED_RDI(%rsp)
        mov %rsi, SAVED_RSI(%rsp)
        mov %rdx, SAVED_RDX(%rsp)
        mov %rcx, SAVED_RCX(%rsp)
        mov %r8, SAVED_R8(%rsp)
        mov %r9, SAVED_R9(%rsp)
        mov %rax, SAVED_RAX(%rsp)

        /* r11 = cuwheel_bind(index) */
        mov %r11d, %edi
        call cuwheel_bind
        mov %rax, %r11

        /* Restore the argument registers. */
        .irp number, 0, 1, 2, 3, 4, 5, 6, 7
        movups SAVED_XMM+XMM_SIZE*\number(%rsp), %xmm\number
        .endr
        mov SAVED_RDI(%rsp), %rdi
        mov SAVED_RSI(%rsp), %rsi
        mov SAVED_RDX(%rsp), %rdx
        mov SAVED_RCX(%rsp), %rcx
        mov SAVED_R8(%rsp), %r8
        mov SAVED_R9(%rsp), %r9
        mov SAVED_RAX(%rsp), %rax
        add $(FRAME_SIZE), %rsp
        .cfi_adjust_cfa_offset -FRAME_SIZE

        /* The function returns straight to the trampoline's caller. */
        jmp *%r11
        .cfi_endproc

/* The stack need not be executable. */
        .section .note.GNU-stack, "", @progbits
