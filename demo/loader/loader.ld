ENTRY(loader_start)

SECTIONS
{
    . = 1M;
    .text : { KEEP(*(.multiboot)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    .data : ALIGN(4K) { *(.data .data.*) }
    .bss : { *(.bss .bss.*) }
}
