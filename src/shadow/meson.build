pure_sources += files(
  'block.c',
  'landing.c',
  'meter.c',
  'parked.c',
  'paths.c',
  'shadow.c',
  'sums.c',
  'thread.c',
)
