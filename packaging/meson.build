data = get_option('datadir')
custom_target('manuals', input: 'generate.py',
  depend_files: files('completion.py', 'description.py', 'manpage.py'),
  output: ['man1', 'qprof.bash', 'qprofiler.bash', '_qprof', '_qprofiler'],
  command: [find_program('python3'), '-B', '@INPUT@', qprof, '@OUTDIR@'],
  install: true,
  install_dir: [
    get_option('mandir'),
    data / 'bash-completion/completions',
    data / 'bash-completion/completions',
    data / 'zsh/site-functions',
    data / 'zsh/site-functions',
  ])
