core_sources += files(
  'annotation.c',
  'annotation_output.c',
  'annotation_rows.c',
  'annotation_target.c',
  'annotation_weights.c',
  'annotator.c',
  'code_part.c',
  'code_spans.c',
  'source_files.c',
)
