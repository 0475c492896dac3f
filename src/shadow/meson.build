pure_sources += files(
  'block.c',
  'cpu.c',
  'journal.c',
  'landing.c',
  'meter.c',
  'parked.c',
  'paths.c',
  'resets.c',
  'shadow.c',
  'sums.c',
  'thread.c',
)
