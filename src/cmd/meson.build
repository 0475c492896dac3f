command_sources += files(
  'command.c',
  'commands.c',
  'export.c',
  'main.c',
  'report.c',
  'view_options.c',
)
