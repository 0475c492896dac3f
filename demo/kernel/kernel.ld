/* Linked at 0; the loader moves it. The workload has pages of its own, which ring 3 may read. */
ENTRY(kernel_start)

SECTIONS
{
    . = SIZEOF_HEADERS;
    .note.gnu.build-id : { *(.note.gnu.build-id) }
    .dynsym : { *(.dynsym) }
    .gnu.hash : { *(.gnu.hash) }
    .hash : { *(.hash) }
    .dynstr : { *(.dynstr) }
    .rela.dyn : { *(.rela.dyn) }

    .user : ALIGN(4K) {
        HIDDEN(user_pages_start = .);
        *workload.c.o(.text .text.* .rodata .rodata.*)
        HIDDEN(user_pages_end = .);
    }

    .text : ALIGN(4K) { *(.text .text.*) }
    .rodata : ALIGN(4K) { *(.rodata .rodata.*) }
    .data : ALIGN(4K) { *(.data .data.*) }
    .dynamic : { *(.dynamic) }
    .bss : { *(.bss .bss.*) }
}
