plugin_sources = files(
  'api_version.c',
  'capturer.c',
  'counters.c',
  'counting.c',
  'guest_ram.c',
  'install.c',
  'marks.c',
  'qemu_api.c',
  'registers.c',
  'sampling.c',
  'server.c',
  'straight.c',
)
