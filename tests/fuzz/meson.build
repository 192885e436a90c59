# `./dev fuzz` builds these with coverage and sanitizers. In any other tree they replay their seeds.
if cc.get_id() != 'clang'
  subdir_done()
endif

fuzz_dependencies = [
  libelf, msgpack, zlib, zstd, jansson, libm, libdrm.partial_dependency(compile_args: true),
  dependency('glib-2.0', include_type: 'system'), dependency('libdw', include_type: 'system'),
  cc.find_library('stdc++'),
]
fuzz_options = get_option('b_sanitize') == 'none' ? ['optimization=0', 'debug=false'] : []

parser_sources = [loader_sources, vgpu_engine_sources, vgpu_checker_sources]
foreach directory, names : {
  'base': ['chips', 'effects_note', 'error'],
  'compiler': ['bytes'],
  'examples/llm': ['config', 'safetensors', 'weights'],
  'kernels/gemm': ['tuning_file'],
  'tools': ['inspect/command', 'inspect/code', 'inspect/effects', 'inspect/json', 'inspect/object',
            'inspect/text', 'arrays/npy', 'sim/constants', 'tune/store'],
  'trace/writer': ['barriers', 'findings', 'null_stream', 'packets', 'read', 'stalls', 'summary',
                   'symbols', 'text', 'timeline'],
  'vgpu': ['chip', 'timing/constants'],
  'vgpu/shader': ['code_lock', 'code_search', 'disassembler', 'isa', 'locate', 'program'],
}
  foreach name : names
    parser_sources += meson.project_source_root() / directory / name + '.c'
  endforeach
endforeach
# An archive, so that a target stands in for a file by defining its functions.
parsers = static_library('parsers', 'loaded.c', parser_sources,
  include_directories: includes,
  dependencies: fuzz_dependencies,
  override_options: fuzz_options,
)

fuzzers = []
foreach name, wrapped : {
  'code_object': [], 'inspect': [], 'locate': ['search_code_objects'], 'notes': [], 'bundle': [],
  'imports': [], 'npy': [], 'safetensors': [], 'model': ['calloc', 'free'],
  'tuning': [], 'constants': [], 'trace': ['dwfl_report_elf'],
  'engines': ['engine_command', 'engine_fetch', 'engine_copy', 'pthread_create', 'pthread_join',
              'getdents64'],
}
  # A parser's file may hold other functions, whose callees are left out.
  link_args = ['-fsanitize=fuzzer', '-fuse-ld=lld', '-Wl,--unresolved-symbols=ignore-all,-z,lazy']
  foreach call : wrapped
    link_args += '-Wl,--wrap=' + call
  endforeach
  fuzzers += executable(name, name + '.c',
    link_with: parsers,
    link_args: link_args,
    include_directories: includes,
    dependencies: fuzz_dependencies,
    override_options: fuzz_options,
  )
endforeach
alias_target('fuzzers', fuzzers)

test('fuzz seeds', find_program('fuzz.py'),
  args: [meson.project_build_root(), meson.project_build_root(), 'all', '0'],
  depends: [fuzzers, krm],
  suite: 'fuzz',
  timeout: 300,
)
