cmocka = dependency('cmocka')

# test_NAME.c for each name.
foreach name : [
]
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [core, cmocka]),
    protocol: 'tap', env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'}, timeout: 300)
endforeach
