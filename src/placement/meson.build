pure_sources += files(
  'page_match.c',
  'signature.c',
)
core_sources += files(
  'ambiguous_match.c',
  'byte_placer.c',
  'code_index.c',
  'function_entry.c',
  'image_set.c',
  'image_set_private.c',
  'image_set_search.c',
  'image_set_warnings.c',
  'nearby_files.c',
  'page_owner.c',
  'placer.c',
  'right_file.c',
  'search_thread.c',
  'symbol_fit.c',
  'symbol_placer.c',
  'symbol_tree.c',
  'symbolizer.c',
  'wrong_file.c',
)
