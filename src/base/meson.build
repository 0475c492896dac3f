pure_sources += files(
  'thread_times.c',
)
core_sources += files(
  'error.c',
  'file_draft.c',
  'shared_memory.c',
  'text.c',
  'text_decoder.c',
)
