core_sources += files(
  'callgrind.c',
  'common.c',
  'export.c',
  'firefox.c',
  'folded.c',
  'perf.c',
  'pprof.c',
  'protobuf.c',
  'speedscope.c',
  'svg.c',
)
