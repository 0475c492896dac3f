core_sources += files(
  'load.c',
  'load_functions.c',
  'load_names.c',
  'profile.c',
  'breakdown.c',
  'call_tree.c',
  'drift.c',
  'filter.c',
  'peek.c',
  'selection.c',
  'short_name.c',
)
