pure_sources += files(
  'a64_decode.c',
  'arch.c',
  'isa.c',
  'riscv.c',
  'riscv_decode.c',
  'riscv_paging.c',
  'x86.c',
  'x86_decode.c',
  'x86_encoding.c',
  'x86_paging.c',
)
