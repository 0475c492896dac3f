core_sources += files(
  'drift.c',
  'live.c',
  'load.c',
  'load_functions.c',
  'load_names.c',
  'load_records.c',
  'numbering.c',
  'parked.c',
  'short_name.c',
  'store.c',
  'warnings.c',
  'workload.c',
)
