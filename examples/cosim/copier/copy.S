# Has the copier move a text, and waits for the handler of its interrupt. It then prints the copy.
        .globl _start
_start: li s0, 0x80000000       # The peripheral's registers are here.
        la t0, handler
        csrw mtvec, t0
        li t0, 0x800            # This bit enables the external interrupt,
        csrw mie, t0
        csrsi mstatus, 8        # and this one any.

        la t0, text
        sw t0, 0(s0)
        la t0, copy
        sw t0, 4(s0)
        li t0, 2
        sw t0, 8(s0)
1:      beqz s1, 1b

        li a0, 1
        la a1, copy
        li a2, 64
        li a7, 64               # write
        ecall
        li a0, 0
        li a7, 93               # exit
        ecall

handler:
        sw zero, 12(s0)
        li s1, 1
        mret

        .data
        .balign 64
text:   .ascii "The peripheral has read this from tile memory and written it.  \n"
copy:   .zero 64
