# What a user of the libraries gets: static libraries, headers, pkg-config files and, in a
# subproject, dependencies.

libraries = {
  'kermes': {
    'shared': libkermes,
    'objects': [libkermes.extract_all_objects(recursive: false),
                hot.extract_all_objects(recursive: false)],
    'needs': core_dependencies,
    'headers': ['kermes.h', 'graph.h', 'interop.h', 'launch.h', 'device.h', 'tile.h'],
    'directories': ['device', 'tile'],
    'description': 'A kernel-bypass compute runtime for AMD GPUs',
  },
}
if with['ops']
  libraries += {'kermes-ops': {
    'shared': libkermes_ops,
    'objects': [libkermes_ops.extract_objects(ops_sources), embedded],
    'needs': [libm, threads],
    'headers': ['ops.h'],
    'directories': ['ops'],
    'description': 'GEMM, attention and other built-in kernels for Kermes',
  }}
endif
if with['compiler']
  libraries += {'kermes-compiler': {
    'shared': libkermes_compiler,
    'objects': libkermes_compiler.extract_all_objects(recursive: false),
    'needs': [xxhash, libdl, threads],
    'headers': ['compiler.h'],
    'directories': [],
    'description': 'Compiles C, CUDA, HIP and LLVM IR for Kermes',
  }}
endif

objcopy = find_program('objcopy')
archives = {}
foreach name, library : libraries
  # Visibility means nothing to a static link, so private names are bound here and made local.
  whole = custom_target(
    input: library['objects'],
    output: name + '-whole.o',
    command: cc.cmd_array() + ['-r', '-nostdlib', '@INPUT@', '-o', '@OUTPUT@'],
  )
  sealed = custom_target(
    input: whole,
    output: name + '.o',
    command: [objcopy, '--localize-hidden', '@INPUT@', '@OUTPUT@'],
  )
  archive = static_library(name, sealed, pic: true, install: not meson.is_subproject())
  archives += {name: declare_dependency(
    link_with: archive,
    include_directories: public_includes,
    dependencies: [archives.get('kermes', []), library['needs']],
  )}

  shared = declare_dependency(link_with: library['shared'], dependencies: kermes)
  # The first is also the answer to a project that asks for neither kind.
  foreach static : get_option('default_library') == 'static' ? [true, false] : [false, true]
    meson.override_dependency(name, static ? archives[name] : shared, static: static)
  endforeach
  if meson.is_subproject()
    continue
  endif

  foreach header : library['headers']
    install_headers('../include/kermes' / header, subdir: 'kermes')
  endforeach
  foreach directory : library['directories']
    install_subdir('../include/kermes' / directory, install_dir: get_option('includedir') / 'kermes')
  endforeach
  # Outside /usr the loader would not find the library unaided.
  import('pkgconfig').generate(library['shared'],
    description: library['description'],
    requires: name == 'kermes' ? [] : libkermes,
    libraries: '${rpath}',
    libraries_private: library['needs'],
    variables: get_option('prefix') == '/usr' ? [] : 'rpath=-Wl,-rpath,${libdir}',
    uninstalled_variables: 'rpath=-Wl,-rpath,' + fs.parent(library['shared'].full_path()),
  )
endforeach
