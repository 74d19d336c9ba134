// The exported dlopen, dlmopen, dlsym and dlvsym. See hooks.cpp for why they are assembly.
//
// Each calls  Dispatch hook(arg0, arg1, arg2, caller, frame, saved_args)  and gets {target, result} in
// rax:rdx. With a target it loads the saved arguments and jumps there, so the target sees the original return
// address. The call and return stay balanced, as a shadow stack requires.

.macro TRAMPOLINE name
        .text
        .globl \name
        .type \name, @function
        .p2align 4
\name:
        .cfi_startproc
        endbr64
        mov (%rsp), %rcx
        mov %rsp, %r8
        push %rdx
        .cfi_adjust_cfa_offset 8
        push %rsi
        .cfi_adjust_cfa_offset 8
        push %rdi
        .cfi_adjust_cfa_offset 8
        mov %rsp, %r9
        call torchguard_hook_\name
        mov %rax, %r11
        mov %rdx, %rax
        pop %rdi
        .cfi_adjust_cfa_offset -8
        pop %rsi
        .cfi_adjust_cfa_offset -8
        pop %rdx
        .cfi_adjust_cfa_offset -8
        test %r11, %r11
        jz 1f
        jmp *%r11
1:      ret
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
        .type torchguard_call_on_stack, @function
torchguard_call_on_stack:
        .cfi_startproc
        push %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov %rsp, %rbp
        .cfi_def_cfa_register %rbp
        mov %rdx, %rsp
        call *%rsi
        mov %rbp, %rsp
        pop %rbp
        .cfi_def_cfa %rsp, 8
        ret
        .cfi_endproc
        .size torchguard_call_on_stack, . - torchguard_call_on_stack

// torchguard_clone(function, top, flags, argument); see report/tool_process.cpp.
        .globl torchguard_clone
        .hidden torchguard_clone
        .type torchguard_clone, @function
torchguard_clone:
        .cfi_startproc
        mov %rdi, %r9
        mov %rcx, %r8
        mov %edx, %edi
        mov $56, %eax           // SYS_clone
        syscall
        test %eax, %eax
        jz 1f
        ret
1:      .cfi_undefined %rip
        mov %r8, %rdi
        call *%r9
        mov %eax, %edi
        mov $60, %eax           // SYS_exit
        syscall
        .cfi_endproc
        .size torchguard_clone, . - torchguard_clone

        .section .note.GNU-stack, "", @progbits

        // GNU_PROPERTY_X86_FEATURE_1_AND: IBT and SHSTK
        .section .note.gnu.property, "a"
        .p2align 3
        .long 4, 16, 5
        .asciz "GNU"
        .long 0xc0000002, 4, 3, 0
