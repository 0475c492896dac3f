core_sources += files(
  'annotations.c',
  'chart.c',
  'packed.c',
  'page.c',
  'recording.c',
  'samples.c',
  'tasks.c',
)
core_sources += custom_target('page-template',
  input: [files('../../web/page.html'), web_scripts], output: 'template.c', depfile: 'template.d',
  command: [files('../../scripts/embed_page.py'), '@OUTPUT@', '@DEPFILE@', '@INPUT@'])
