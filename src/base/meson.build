pure_sources += files(
  'ram_map.c',
)
core_sources += files(
  'error.c',
  'labels.c',
  'option_list.c',
  'setup.c',
  'text.c',
  'text_decoder.c',
)
