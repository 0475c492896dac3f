/* Laid out in the file as in memory, so that a loader may copy it whole. */
ENTRY(_start)
PHDRS { text PT_LOAD; data PT_LOAD; }
SECTIONS {
    . = 0x100000;
    .text : { KEEP(*(.text.start)) *(.text .text.*) } :text
    .rodata ALIGN(4096) : { *(.rodata .rodata.*) } :data
    .ARM.extab : { *(.ARM.extab*) }
    .ARM.exidx : { *(.ARM.exidx*) }
    .eh_frame_hdr : { *(.eh_frame_hdr) }
    .eh_frame : { *(.eh_frame) }
    .note.gnu.build-id : { *(.note.gnu.build-id) }
    .dynsym : { *(.dynsym) }
    .dynstr : { *(.dynstr) }
    .hash : { *(.hash) }
    .gnu.hash : { *(.gnu.hash) }
    .rela.dyn : { *(.rela.* .rel.*) }
    .dynamic : { *(.dynamic) }
    .data ALIGN(4096) : { *(.data .data.* .sdata .sdata.* .got .got.*) image_data_end = .; }
    .bss : ALIGN(4096) { *(.bss .bss.* .sbss .sbss.* COMMON) image_end = .; }
}
ASSERT(SIZEOF(.rela.dyn) == 0, "nothing relocates the guest: keep pointers out of static data")
