core_sources += files(
  'gdb_cpus.c',
  'gdb_sampler.c',
  'qmp_sampler.c',
  'socket_memory.c',
)
