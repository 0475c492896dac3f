pure_sources += files(
  'ring.c',
)
core_sources += files(
  'accounting.c',
  'breakpoints.c',
  'capture.c',
  'choose.c',
  'collector.c',
  'count_sampler.c',
  'direct_sampler.c',
  'gdb_cpus.c',
  'gdb_sampler.c',
  'glimpse.c',
  'mender.c',
  'pacer.c',
  'plugin_link.c',
  'plugin_sampler.c',
  'precedents.c',
  'qmp_sampler.c',
  'session.c',
  'snapshot.c',
  'socket_memory.c',
)
