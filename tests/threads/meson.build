# Every build compiles these, so that the linters see them. Only one with ThreadSanitizer links them.
order = static_library('glib-order', 'glib_order.c', dependencies: glib)
racer = static_library('racer', 'racer.c', dependencies: glib)

glib_order = []
if get_option('b_sanitize') == 'thread'
  wrap_flags = []
  foreach name : [
    'g_atomic_rc_box_release_full',
    'g_cond_wait',
    'g_cond_wait_until',
    'g_mutex_lock',
    'g_mutex_unlock',
    'g_once_init_enter',
    'g_once_init_leave',
  ]
    wrap_flags += '-Wl,--wrap=' + name
  endforeach
  glib_order = declare_dependency(link_whole: order, link_args: wrap_flags)
  executable('racer', link_whole: racer, dependencies: [glib, threads, glib_order])
endif
