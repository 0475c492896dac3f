core_sources += files(
  'common_scale.c',
  'comparable.c',
  'diff.c',
  'diff_json.c',
  'diff_noise.c',
  'diff_text.c',
  'tally.c',
)
