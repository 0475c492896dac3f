core_sources += files(
  'gdb.c',
  'gdb_chardev.c',
  'gdb_packet.c',
  'gdb_stub.c',
  'register_dump.c',
  'target_xml.c',
)
