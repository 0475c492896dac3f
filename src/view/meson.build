core_sources += files(
  'dump.c',
  'dump_text.c',
  'json_writer.c',
  'labels.c',
  'report.c',
  'report_json.c',
  'report_text.c',
  'summary.c',
)
