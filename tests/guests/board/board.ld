/* The harness defines CODE and DATA, the addresses of two of the board's memories. */
ENTRY(reset)
SECTIONS {
    . = CODE;
    .text : { KEEP(*(.vectors)) *(.text .text.* .rodata .rodata.*) }
    .bss DATA (NOLOAD) : { *(.bss .bss.*) . = ALIGN(16) + 2048; stack_top = .; }
    /DISCARD/ : { *(.ARM.exidx*) }
}
