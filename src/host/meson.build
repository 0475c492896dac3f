pure_sources += files(
  'local_link.c',
  'memory_file.c',
  'self.c',
  'thread_times.c',
)
core_sources += files(
  'browser.c',
  'file_draft.c',
  'file_walk.c',
  'holder.c',
  'host_ram.c',
  'interrupt.c',
  'process.c',
  'process_memory.c',
  'shared_memory.c',
  'sleeping_threads.c',
  'socket.c',
  'socket_address.c',
  'terminal.c',
  'traced_thread.c',
  'truncation_guard.c',
)
