project('qprof', 'c',
  version: '0.1.0',
  license: 'GPL-2.0-or-later',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_72', '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_72',
  '-DQPROF_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wvla',
  '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  language: 'c')

glib = dependency('glib-2.0', version: '>= 2.72', include_type: 'system')
threads = dependency('threads')
libraries = [
  glib,
  threads,
  cc.find_library('dl', required: false),
  dependency('json-c', include_type: 'system'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('liblzma'),
  dependency('libzstd'),
  dependency('zlib'),
  cc.find_library('iberty'),
  cc.find_library('m'),
]
includes = include_directories('src')

# The plugin is built from the pure sources too: they use no library but GLib, and only where they
# read a trap's stub.
pure_sources = []
core_sources = []
command_sources = []
subdir('src/base')
subdir('src/host')
subdir('src/arch')
subdir('src/object')
subdir('src/expr')
subdir('src/placement')
subdir('src/unwind')
subdir('src/channel')
subdir('src/shadow')
subdir('src/qemu')
subdir('src/recording')
subdir('src/sampler')
subdir('src/session')
subdir('src/profile')
subdir('src/tasks')
subdir('src/selection')
subdir('src/merge')
subdir('src/view')
subdir('src/annotate')
subdir('src/coverage')
subdir('src/diff')
subdir('src/export')
subdir('web')
subdir('src/html')
subdir('src/cmd')

core_library = static_library('qprof-core', pure_sources + core_sources,
  include_directories: includes, dependencies: libraries)
core = declare_dependency(link_with: core_library,
  include_directories: includes, dependencies: libraries)

subdir('tests/threads')

qprof = executable('qprof', command_sources, install: true,
  dependencies: [core, glib_order, dependency('ncursesw', include_type: 'system')])
custom_target('qprofiler', output: 'qprofiler', depends: qprof, build_by_default: true,
  command: ['ln', '-sf', 'qprof', '@OUTPUT@'])
install_symlink('qprofiler', pointing_to: 'qprof', install_dir: get_option('bindir'))

# This runs qprof, which a cross build cannot. Sanitizers do not work everywhere that a build does.
if get_option('b_sanitize') == 'none' and not meson.is_cross_build()
  subdir('packaging')
endif

# The plugin uses the GLib that QEMU has loaded, which may not be this machine's. It is linked to
# one all the same, since LD_PRELOAD also brings it into the scripts that wrap QEMU.
subdir('plugin')
shared_module('qprof-plugin', plugin_sources, pure_sources, name_prefix: '',
  include_directories: includes, gnu_symbol_visibility: 'hidden',
  # The shadow stack runs at every block, and gains from being inlined across files.
  override_options: get_option('optimization') == '0' ? [] : ['b_lto=true'],
  dependencies: [glib, threads, cc.find_library('dl')],
  install: true, install_dir: 'lib/qprof')

# For tests/test_direct_finding.py.
executable('watch_cpus', 'tests/programs/watch_cpus.c', dependencies: core)
# For tests/test_plugin_clients.py.
executable('channel_layout', 'tests/programs/channel_layout.c', dependencies: core)
# For tests/test_full_disk.py.
shared_module('bad_disk', 'tests/programs/bad_disk.c', name_prefix: '')
# For harness/synthetic.py.
executable('synthesize', 'tests/programs/synthesize.c', dependencies: core)

if get_option('unit_tests')
  subdir('tests/unit')
  subdir('tests/fuzz')
endif
