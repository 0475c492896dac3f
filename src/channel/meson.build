pure_sources += files(
  'cpu_copy.c',
  'ring.c',
)
core_sources += files(
  'loss.c',
)
