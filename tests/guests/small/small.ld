/* The build defines CODE, and DATA where RAM lies apart from the code. */
ENTRY(_start)

SECTIONS {
    . = CODE;
    .vectors : { KEEP(*(.vectors)) }
    .text : { *(.text.start) *(SORT(.text.ordered.*)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .note.Xen : { *(.note.Xen) }
    .eh_frame : { *(.eh_frame) }
    .ARM.exidx : { *(.ARM.exidx*) }
    . = DEFINED(DATA) ? DATA : ALIGN(4096);
    .data : { *(.data .data.* .sdata .sdata.*) }
    .bss : { *(.bss .bss.* .sbss .sbss.*) }
}
