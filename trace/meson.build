# In the traced program. The unwinder and libc are all that it brings there.
libkermes_recorder = shared_module('kermes-recorder', trace_log_source,
  'recorder/calls.c', 'recorder/hip.c', 'recorder/kermes.c', 'recorder/sites.c',
  include_directories: includes,
  dependencies: [threads, libdl],
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: private_libdir,
)

# In `krm`, once the program has ended. libstdc++ is for its demangler.
libkermes_trace_writer = shared_module('kermes-trace-writer',
  'writer/barriers.c', 'writer/findings.c', 'writer/null_stream.c', 'writer/packets.c',
  'writer/read.c', 'writer/stalls.c', 'writer/summary.c', 'writer/symbols.c', 'writer/text.c',
  'writer/timeline.c',
  include_directories: includes,
  dependencies: [glib, libdw, jansson, libstdcxx],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: private_libdir,
)
krm_opens += [libkermes_recorder, libkermes_trace_writer]
