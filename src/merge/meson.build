core_sources += files(
  'merge.c',
  'splice.c',
)
