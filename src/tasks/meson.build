core_sources += files(
  'evidence.c',
  'lives.c',
  'origins.c',
  'strays.c',
  'tasks.c',
  'traps.c',
  'waits.c',
)
