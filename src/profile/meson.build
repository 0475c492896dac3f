core_sources += files(
  'load.c',
  'load_functions.c',
  'load_names.c',
  'profile.c',
)
