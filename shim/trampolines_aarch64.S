// The exported dlopen, dlmopen, dlsym and dlvsym. See hooks.cpp for why they are assembly.
//
// Each calls  Dispatch hook(arg0, arg1, arg2, caller, frame, saved_args)  and gets {target, result} in
// x0:x1. With a target it loads the saved arguments and the link register and jumps there. The jump goes
// through x16, which a `bti c` landing pad accepts. The hints are no-ops on cores without BTI or PAC.

.macro TRAMPOLINE name
        .text
        .globl \name
        .type \name, %function
        .p2align 4
\name:
        .cfi_startproc
        hint 34                 // bti c
        mov x3, x30
        mov x4, sp
        hint 25                 // paciasp
        .cfi_window_save
        stp x29, x30, [sp, #-48]!
        .cfi_def_cfa_offset 48
        .cfi_offset 29, -48
        .cfi_offset 30, -40
        mov x29, sp
        stp x0, x1, [sp, #16]
        str x2, [sp, #32]
        add x5, sp, #16
        bl torchguard_hook_\name
        mov x16, x0
        mov x17, x1
        ldp x0, x1, [sp, #16]
        ldr x2, [sp, #32]
        ldp x29, x30, [sp], #48
        .cfi_restore 30
        .cfi_restore 29
        .cfi_def_cfa_offset 0
        hint 29                 // autiasp
        .cfi_window_save
        cbz x16, 1f
        br x16
1:      mov x0, x17
        ret
        .cfi_endproc
        .size \name, . - \name
.endm

TRAMPOLINE dlopen
TRAMPOLINE dlmopen
TRAMPOLINE dlsym
TRAMPOLINE dlvsym

// torchguard_call_on_stack(argument, function, top); see runtime/spare_stack.hpp.
        .globl torchguard_call_on_stack
        .hidden torchguard_call_on_stack
        .type torchguard_call_on_stack, %function
torchguard_call_on_stack:
        .cfi_startproc
        hint 25                 // paciasp
        .cfi_window_save
        stp x29, x30, [sp, #-16]!
        .cfi_def_cfa_offset 16
        .cfi_offset 29, -16
        .cfi_offset 30, -8
        mov x29, sp
        .cfi_def_cfa_register 29
        mov sp, x2
        blr x1
        mov sp, x29
        ldp x29, x30, [sp], #16
        .cfi_def_cfa sp, 0
        .cfi_restore 30
        .cfi_restore 29
        hint 29                 // autiasp
        .cfi_window_save
        ret
        .cfi_endproc
        .size torchguard_call_on_stack, . - torchguard_call_on_stack

// torchguard_clone(function, top, flags, argument); see report/tool_process.cpp.
        .globl torchguard_clone
        .hidden torchguard_clone
        .type torchguard_clone, %function
torchguard_clone:
        .cfi_startproc
        mov x9, x0
        mov x10, x3
        mov w0, w2
        mov x8, #220            // SYS_clone
        svc #0
        cbz x0, 1f
        ret
1:      .cfi_undefined 30
        mov x0, x10
        blr x9
        mov x8, #93             // SYS_exit
        svc #0
        .cfi_endproc
        .size torchguard_clone, . - torchguard_clone

        .section .note.GNU-stack, "", %progbits

        // GNU_PROPERTY_AARCH64_FEATURE_1_AND: BTI, PAC and GCS
        .section .note.gnu.property, "a"
        .p2align 3
        .long 4, 16, 5
        .asciz "GNU"
        .long 0xc0000000, 4, 7, 0
