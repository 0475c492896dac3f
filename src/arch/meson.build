pure_sources += files(
  'arch.c',
  'x86.c',
  'x86_paging.c',
)
