core_sources += files(
  'callgrind.c',
  'export.c',
  'firefox.c',
  'folded.c',
  'gzip.c',
  'perf.c',
  'pprof.c',
  'protobuf.c',
  'speedscope.c',
  'svg.c',
  'terms.c',
  'tracks.c',
)
