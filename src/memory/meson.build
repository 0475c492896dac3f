pure_sources += files(
  'paged.c',
  'ram_map.c',
)
core_sources += files(
  'host_ram.c',
  'process_memory.c',
)
