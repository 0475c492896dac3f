core_sources += files(
  'diff_json.c',
  'diff_text.c',
  'dump.c',
  'dump_text.c',
  'json_writer.c',
  'labels.c',
  'pasted_text.c',
  'report.c',
  'report_json.c',
  'report_text.c',
  'summary.c',
)
