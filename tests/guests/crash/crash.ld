ENTRY(_start)
SECTIONS {
    . = BASE;
    .text : { *(.text.boot) *(.text*) }
    .rodata : { *(.rodata*) *(.srodata*) }
    .note : { *(.note*) }
    . = ALIGN(4096);
    .data : { *(.data*) *(.sdata*) }
    .bss : { *(.bss*) *(.sbss*) }
    /DISCARD/ : { *(.eh_frame*) *(.ARM.exidx*) }
}
