pure_sources += files(
  'program.c',
  'task_query.c',
)
core_sources += files(
  'compiler.c',
  'scope.c',
  'systems.c',
  'thread_list.c',
)
