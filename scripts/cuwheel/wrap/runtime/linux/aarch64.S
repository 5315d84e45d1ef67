/* The functions that a wrapper exports, for Linux on aarch64.
 *
 * generated_sources.py writes "functions.inc". It has a `trampoline` or a `forward` line for each function, with the
 * function's name and its index in the table `functions`. Each line also adds one address, its slot, to the array
 * `cuwheel_slots`.
 *
 * A trampoline jumps to the address in its slot. At first the slot leads to `first_call`, which calls `cuwheel_bind` in
 * bind.c to fill the slot. `first_call` preserves the stack and every register that can carry an argument, so it works
 * for any function without knowing its prototype. The calling convention leaves x16 and x17 free for code that stands
 * between a caller and a function, as a trampoline does.
 *
 * The wrapper is the library that `cuwheel wrap` adds to a wheel in place of its links to CUDA. To bind a function is
 * to find it in the real CUDA library, and store its address in its slot.
 */
#define SLOT_SIZE 8

/* The stack frame of `first_call`. It starts with the frame pointer and the return address, x29 and x30. */
#define SAVED_X0_X1 16
#define SAVED_X2_X3 32
#define SAVED_X4_X5 48
#define SAVED_X6_X7 64
#define SAVED_X8 80 /* where a large result is to be stored */
#define SAVED_Q0_Q1 96
#define SAVED_Q2_Q3 128
#define SAVED_Q4_Q5 160
#define SAVED_Q6_Q7 192
#define FRAME_SIZE 224

/* Define a function that is bound at its first call. */
        .macro trampoline name, index
        .text
        .globl \name
        .type \name, %function
        .p2align 4
\name:
        .cfi_startproc
        adrp x17, cuwheel_slots+SLOT_SIZE*\index
        ldr x17, [x17, :lo12:cuwheel_slots+SLOT_SIZE*\index]
        br x17
1:      mov w16, \index /* reached only while it is unbound */
        b first_call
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
        .type cuwheel_forward_\index, %function
        .p2align 2
cuwheel_forward_\index:
        .cfi_startproc
        b \name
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

/* Bind the function whose index is in w16, and jump to it with the caller's arguments. */
        .text
        .hidden cuwheel_bind
        .p2align 2
first_call:
        .cfi_startproc
        /* Make the frame, and save the argument registers. */
        stp x29, x30, [sp, -FRAME_SIZE]!
        .cfi_def_cfa_offset FRAME_SIZE
        .cfi_offset x29, -FRAME_SIZE
        .cfi_offset x30, -FRAME_SIZE+8
        mov x29, sp
        stp x0, x1, [sp, SAVED_X0_X1]
        stp x2, x3, [sp, SAVED_X2_X3]
        stp x4, x5, [sp, SAVED_X4_X5]
        stp x6, x7, [sp, SAVED_X6_X7]
        str x8, [sp, SAVED_X8]
        stp q0, q1, [sp, SAVED_Q0_Q1]
        stp q2, q3, [sp, SAVED_Q2_Q3]
        stp q4, q5, [sp, SAVED_Q4_Q5]
        stp q6, q7, [sp, SAVED_Q6_Q7]

        /* x17 = cuwheel_bind(index) */
        mov w0, w16
        bl cuwheel_bind
        mov x17, x0

        /* Restore the argument registers, and drop the frame. */
        ldp x0, x1, [sp, SAVED_X0_X1]
        ldp x2, x3, [sp, SAVED_X2_X3]
        ldp x4, x5, [sp, SAVED_X4_X5]
        ldp x6, x7, [sp, SAVED_X6_X7]
        ldr x8, [sp, SAVED_X8]
        ldp q0, q1, [sp, SAVED_Q0_Q1]
        ldp q2, q3, [sp, SAVED_Q2_Q3]
        ldp q4, q5, [sp, SAVED_Q4_Q5]
        ldp q6, q7, [sp, SAVED_Q6_Q7]
        ldp x29, x30, [sp], FRAME_SIZE
        .cfi_def_cfa_offset 0
        .cfi_restore x29
        .cfi_restore x30

        /* The function returns straight to the trampoline's caller. */
        br x17
        .cfi_endproc

/* The stack need not be executable. */
        .section .note.GNU-stack, "", %progbits
