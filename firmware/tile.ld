ENTRY(boot)

SECTIONS {
  . = 0x10000;
  .text : { *(.text .text.*) *(.rodata .rodata.* .srodata .srodata.*) }
  .data : { *(.data .data.* .sdata .sdata.* .bss .bss.* .sbss .sbss.*) }
  ASSERT(SIZEOF(.data) == 0, "code is shared by all tiles and may have no global or static variables")

  /* Stores to a 1 KiB page that holds code make the simulator decode it again. */
  image = ALIGN(1024);

  /DISCARD/ : { *(.eh_frame .comment) }
}
