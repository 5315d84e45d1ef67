/* The functions that a wrapper exports, for Windows on x86-64.
 *
 * generated_sources.py writes "functions.inc". It has a `trampoline` line for each function, with the function's name
 * and its index in the table `functions`. Each line also adds one address, its slot, to the array `cuwheel_slots`.
 *
 * A trampoline jumps to the address in its slot, so a call of a bound function costs one indirect jump. At first the
 * slot leads to `first_call`, which calls `cuwheel_bind` in bind.c to fill the slot. `first_call` preserves the stack
 * and every register that can carry an argument, so it works for any function without knowing its prototype.
 *
 * Windows unwinds the stack through tables alone, so the `.seh_` directives add each function to those tables.
 *
 * The wrapper is the DLL that `cuwheel wrap` adds to a wheel in place of its links to CUDA. To bind a function is to
 * find it in the real CUDA library, and store its address in its slot.
 */
#define SLOT_SIZE 8

/* The stack frame of `first_call`. Its first 32 bytes are the shadow space, which Windows reserves for the called
 * function, here `cuwheel_bind`. FRAME_SIZE plus the 8-byte return address is a multiple of 16, as a call requires.
 */
#define XMM_SIZE 16
#define SAVED_XMM 32 /* xmm0 to xmm3 */
#define SAVED_RCX 96
#define SAVED_RDX 104
#define SAVED_R8 112
#define SAVED_R9 120
#define FRAME_SIZE 136

/* Define a function that is bound at its first call. */
        .macro trampoline name, index
        .text
        .globl \name
        .p2align 4
\name:
        .seh_proc \name
        .seh_endprologue
        jmp *cuwheel_slots+SLOT_SIZE*\index(%rip)
1:      mov $\index, %eax /* reached only while the function is unbound; rax carries no argument */
        jmp first_call
        .seh_endproc
        .data
        .quad 1b /* its slot, which starts out leading to the label above */
        .endm

        .data
        .p2align 3
        .globl cuwheel_slots
cuwheel_slots:
#include "functions.inc"

/* Bind the function whose index is in eax, and jump to it with the caller's arguments. */
        .text
first_call:
        .seh_proc first_call
        /* Save the argument registers. */
        sub $(FRAME_SIZE), %rsp
        .seh_stackalloc FRAME_SIZE
        .seh_endprologue
        .irp number, 0, 1, 2, 3
        movups %xmm\number, SAVED_XMM+XMM_SIZE*\number(%rsp)
        .endr
        mov %rcx, SAVED_RCX(%rsp)
        mov %rdx, SAVED_RDX(%rsp)
        mov %r8, SAVED_R8(%rsp)
        mov %r9, SAVED_R9(%rsp)

        /* rax = cuwheel_bind(index) */
        mov %eax, %ecx
        call cuwheel_bind

        /* Restore the argument registers. */
        .irp number, 0, 1, 2, 3
        movups SAVED_XMM+XMM_SIZE*\number(%rsp), %xmm\number
        .endr
        mov SAVED_RCX(%rsp), %rcx
        mov SAVED_RDX(%rsp), %rdx
        mov SAVED_R8(%rsp), %r8
        mov SAVED_R9(%rsp), %r9
        add $(FRAME_SIZE), %rsp

        /* The function returns straight to the trampoline's caller. */
        rex64 jmp *%rax /* the prefix tells the unwinder that this ends an epilogue */
        .seh_endproc
