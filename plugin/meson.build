plugin_sources = files(
  'api_version.c',
  'capturer.c',
  'guest_ram.c',
  'install.c',
  'marks.c',
  'qemu_api.c',
  'registers.c',
  'sampling.c',
  'server.c',
)
