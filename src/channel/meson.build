pure_sources += files(
  'ring.c',
)
core_sources += files(
  'loss.c',
)
