core_sources += files(
  'gdb.c',
  'gdb_packet.c',
  'register_dump.c',
  'target_xml.c',
)
