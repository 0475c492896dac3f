core_sources += files(
  'coverage.c',
  'never_ran.c',
)
