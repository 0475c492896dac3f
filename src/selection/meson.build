core_sources += files(
  'breakdown.c',
  'call_tree.c',
  'filter.c',
  'pattern.c',
  'peek.c',
  'selection.c',
  'timing.c',
)
