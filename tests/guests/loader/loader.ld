ENTRY(_start)
PHDRS { all PT_LOAD; }
SECTIONS {
    . = 0x40200000;
    .text : { image_start = .; *(.text.start) *(.text .text.*) } :all
    .rodata ALIGN(4096) : { *(.rodata .rodata.*) }
    .relocations : ALIGN(8) { relocations_start = .; *(.rela.* .rel.*) relocations_end = .; }
    .data : { *(.data .data.* .got .bss .bss.*) image_end = .; }
    /DISCARD/ : { *(.ARM.exidx*) }
}
