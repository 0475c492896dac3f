pure_sources += files(
  'ring.c',
)
core_sources += files(
  'accounting.c',
  'capture.c',
  'choose.c',
  'collector.c',
  'gdb_cpus.c',
  'gdb_sampler.c',
  'pacer.c',
  'plugin_link.c',
  'plugin_sampler.c',
  'qmp_sampler.c',
  'session.c',
  'snapshot.c',
  'socket_memory.c',
)
