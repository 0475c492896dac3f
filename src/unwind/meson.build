pure_sources += files(
  'atlas.c',
  'page_cache.c',
  'rule.c',
  'step.c',
  'walk.c',
  'x86_trap.c',
)
core_sources += files(
  'cfi.c',
  'cfi_check.c',
  'cfi_entry.c',
  'cfi_expression.c',
  'cfi_program.c',
  'orc.c',
  'retpoline.c',
  'tables.c',
  'code_view.c',
  'exidx.c',
  'machine.c',
  'rewind.c',
  'rulebook.c',
  'scan.c',
)
