pure_sources += files(
  'arch.c',
  'isa.c',
  'x86.c',
  'x86_decode.c',
  'x86_encoding.c',
  'x86_paging.c',
)
