compiler_tests = {}
foreach name : ['input', 'bad_input', 'worker', 'cache']
  compiler_tests += {name: executable(name + '_test', name + '_test.c', 'support.c',
    c_args: '-DSOURCE_DIRECTORY="' + meson.project_source_root() + '"',
    dependencies: [fixture, kermes_compiler],
  )}
endforeach
alias_target('compiler-tests', compiler_tests['input'], compiler_tests['bad_input'],
  compiler_tests['worker'], compiler_tests['cache'])

foreach name : ['bad_input', 'worker', 'cache']
  test(name, compiler_tests[name], suite: 'compiler', timeout: 300)
endforeach
foreach chip : ['gfx1100', 'gfx942']
  test('inputs on ' + chip, krm,
    args: ['sim', '--chip', chip, '--', compiler_tests['input']],
    env: ['TEST_CHIP=' + chip],
    depends: libkermes_vgpu,
    suite: 'compiler',
    timeout: 300,
  )
endforeach

# `./dev bench` runs it, with comgr.
executable('bench_compile', '../../bench/compile.c', '../../bench/comgr.c',
  include_directories: includes,
  dependencies: [kermes_compiler, cc.find_library('dl')],
)
