cmocka = dependency('cmocka')

# test_NAME.c for each name.
foreach name : [
  'gdb_chardev',
  'accounting',
  'arm_cpu',
  'code_cache',
  'block_points',
  'cursor',
  'diff',
  'cfi',
  'orc',
  'pdata',
  'profile_model',
  'profile_names',
  'recorder',
  'recording_format',
  'gdb_packet',
  'display_names',
  'steal_filter',
  'register_dump',
  'report',
  'selection',
  'command_line',
  'guard',
  'holder',
  'ram_survey',
  'arm_env',
  'x86_isolation',
  'qmp',
  'socket_address',
  'socket_memory',
  'stack_copy',
  'symbol_map',
  'target_xml',
  'pacer',
  'plugin_visits',
  'ports',
  'riscv_cpu',
  'unwind_random',
  'unwind_riscv',
  'unwind_x86',
]
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [core, cmocka]),
    protocol: 'tap', env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'}, timeout: 300)
endforeach

# test_demo_NAME.c for each name, with the demo kernel's sources that it runs on the host.
foreach name, sources : {
  'heap': ['heap'],
  'hpet': ['hpet'],
  'options': ['options'],
  'rbtree': ['rbtree'],
  'regions': ['regions', 'rbtree'],
  'zones': ['zones'],
}
  program_sources = ['test_demo_' + name + '.c']
  foreach source : sources
    program_sources += '../../demo/kernel' / source + '.c'
  endforeach
  test('demo_' + name, executable('test_demo_' + name, program_sources,
      include_directories: '../../demo', dependencies: [glib, cmocka]),
    protocol: 'tap', env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'}, timeout: 300)
endforeach

# test_image_NAME.c for each name. They build their own ELF files as they run.
foreach name : ['files', 'maps', 'modules', 'names', 'placement']
  test('image_' + name, executable('test_image_' + name, 'test_image_' + name + '.c',
      'image_fixture.c', dependencies: [core, cmocka]),
    protocol: 'tap', env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'}, timeout: 300)
endforeach

test('live_images', executable('test_live_images', 'test_live_images.c', 'image_fixture.c',
    dependencies: [core, cmocka]),
  protocol: 'tap', env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'}, timeout: 300)

test('expr', executable('test_expr', 'test_expr.c', 'image_fixture.c',
    dependencies: [core, cmocka]),
  protocol: 'tap', env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'}, timeout: 300)

test('unwind_a64', executable('test_unwind_a64', 'test_unwind_a64.c', 'image_fixture.c',
    dependencies: [core, cmocka]),
  protocol: 'tap', env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'}, timeout: 300)

test('unwind_arm', executable('test_unwind_arm', 'test_unwind_arm.c', 'image_fixture.c',
    dependencies: [core, cmocka]),
  protocol: 'tap', env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'}, timeout: 300)

# No test may ask a server for debug files.
add_test_setup('offline', env: {'DEBUGINFOD_URLS': ''}, is_default: true)
