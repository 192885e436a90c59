# Under libdir's own name, meson-python would take these for Python's extension modules.
beside_libraries = get_option('libdir') / '.'

# In the traced program. The unwinder and libc are all that it brings there.
libkermes_recorder = shared_module('kermes-recorder', trace_log_source,
  'recorder/calls.c', 'recorder/hip.c', 'recorder/kermes.c', 'recorder/sites.c',
  include_directories: includes,
  dependencies: [threads, cc.find_library('dl')],
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: beside_libraries,
)

# In `krm`, once the program has ended. libstdc++ is for its demangler.
libkermes_trace_writer = shared_module('kermes-trace-writer',
  'writer/barriers.c', 'writer/findings.c', 'writer/null_stream.c', 'writer/packets.c',
  'writer/read.c', 'writer/stalls.c', 'writer/summary.c', 'writer/symbols.c', 'writer/text.c',
  'writer/timeline.c',
  include_directories: includes,
  dependencies: [
    dependency('glib-2.0', include_type: 'system'), dependency('libdw', include_type: 'system'),
    jansson, cc.find_library('stdc++'),
  ],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: beside_libraries,
)
