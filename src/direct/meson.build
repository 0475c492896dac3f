pure_sources += files(
  'arm_env.c',
)
core_sources += files(
  'cpu_copy.c',
  'cpu_finder.c',
  'cpu_layout.c',
  'cpu_object.c',
  'cpu_report.c',
  'env_reader.c',
  'field.c',
  'field_table.c',
  'holder.c',
  'traced_thread.c',
)
