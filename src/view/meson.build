core_sources += files(
  'advice.c',
  'display_names.c',
  'dump.c',
  'dump_text.c',
  'json_writer.c',
  'pasted_text.c',
  'report.c',
  'report_json.c',
  'report_text.c',
  'return_check.c',
  'rule_coverage.c',
  'summary.c',
)
