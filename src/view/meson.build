core_sources += files(
  'json_writer.c',
  'labels.c',
  'report.c',
  'report_json.c',
  'report_text.c',
  'summary.c',
)
