core_sources += files(
  'breakdown.c',
  'call_tree.c',
  'filter.c',
  'groups.c',
  'latency.c',
  'pattern.c',
  'peek.c',
  'select.c',
  'selection.c',
  'task_filter.c',
  'timing.c',
  'trap_table.c',
)
