core_sources += files(
  'error.c',
  'shared_memory.c',
  'text.c',
)
