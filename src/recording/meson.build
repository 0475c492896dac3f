core_sources += files(
  'encoder.c',
  'namer.c',
  'output.c',
  'piece.c',
  'recorder.c',
  'stack_tree.c',
)
