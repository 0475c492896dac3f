# Compiled here for the linters. harness/fuzz.py builds the fuzzers, which need clang.
static_library('fuzz-targets',
  'cfi.c', 'code.c', 'exidx.c', 'expr.c', 'gdb_packet.c', 'line_table.c', 'mtree.c', 'orc.c',
  'pdb_text.c', 'pe.c',
  'recording.c', 'register_dump.c', 'symbol_map.c', 'target_xml.c', 'views.c',
  dependencies: core)
