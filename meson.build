project('qprof', 'c',
  version: '0.1.0',
  license: 'GPL-2.0-or-later',
  meson_version: '>= 0.62',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DQPROF_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wvla',
  '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  language: 'c')

glib = dependency('glib-2.0', include_type: 'system')
threads = dependency('threads')
libraries = [
  glib,
  threads,
  dependency('json-c', include_type: 'system'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('libzstd'),
  dependency('zlib'),
  cc.find_library('iberty'),
  cc.find_library('m'),
]
includes = include_directories('src')

# The plugin is built from the pure sources too: they allocate nothing and use no library.
pure_sources = []
core_sources = []
command_sources = []
subdir('src/base')
subdir('src/arch')
subdir('src/memory')
subdir('src/unwind')
subdir('src/image')
subdir('src/recording')
subdir('src/profile')
subdir('src/view')
subdir('src/export')
subdir('src/qemu')
subdir('src/sample')
subdir('src/cmd')

core_library = static_library('qprof-core', pure_sources + core_sources,
  include_directories: includes, dependencies: libraries)
core = declare_dependency(link_with: core_library,
  include_directories: includes, dependencies: libraries)

executable('qprof', command_sources, dependencies: core, install: true)

if get_option('unit_tests')
  subdir('tests/unit')
endif
