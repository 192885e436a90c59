# Settles what is built. `with[PART]` says so for each part, `chips` lists the chips that were
# asked for, and `chosen_targets` the compiler's targets that they run.

chips = get_option('chips')
every_chip = chips.length() == 20 # the option's choices
chosen_targets = chips
foreach prefix, generic : {
  'gfx103': 'gfx10-3-generic', 'gfx11': 'gfx11-generic', 'gfx12': 'gfx12-generic',
  'gfx94': 'gfx9-4-generic', 'gfx95': 'gfx9-4-generic',
}
  foreach chip : chips
    if chip.startswith(prefix) and generic not in chosen_targets
      chosen_targets += generic
    endif
  endforeach
endforeach

optional = {'required': false, 'method': 'pkg-config', 'include_type': 'system'}
cmocka = dependency('cmocka', kwargs: optional)
glib = dependency('glib-2.0', kwargs: optional)
jansson = dependency('jansson', kwargs: optional)
libclc = dependency('libclc', kwargs: optional)
libdw = dependency('libdw', kwargs: optional)
xxhash = dependency('libxxhash', kwargs: optional)
libstdcxx = cc.find_library('stdc++', required: false)

clang = find_program('clang-22', required: false, native: true)
llvm_config = find_program('llvm-config-22', required: false, native: true)
llvm_root = '/usr/lib/llvm-22'
if llvm_config.found()
  llvm_root = run_command(llvm_config, '--prefix', check: true).stdout().strip()
endif
has_llvm = clang.found() and llvm_config.found()
foreach name : ['llvm', 'clang', 'lld']
  has_llvm = has_llvm and fs.is_dir(llvm_root / 'include' / name)
endforeach

has_python = false
if not get_option('python').disabled()
  python = import('python').find_installation(pure: false, required: false)
  if python.found() and python.language_version().version_compare('>= 3.11')
    python_headers = python.dependency(required: false).as_system()
    has_python = python_headers.found()
  endif
endif

compiler_needs = {
  'clang-22 and the headers of LLVM, clang and lld 22': has_llvm,
  'libclc': libclc.found(),
  'libxxhash': xxhash.found(),
}
borrows_compiler = get_option('krm_cc') != ''
device_code_needs = compiler_needs
if borrows_compiler
  device_code_needs = {}
elif meson.is_cross_build()
  device_code_needs = {'-Dkrm_cc, naming a native build\'s krm-cc': false}
endif

# For each part, the parts that it needs, and what else.
parts = {
  'ops': [[], device_code_needs + {'a chip in -Dchips': chips.length() > 0}],
  'compiler': [[], meson.is_cross_build() ? {'a native build': false} : compiler_needs],
  'vgpu': [[], {'libdw': libdw.found()}],
  'hip': [[], {}],
  'trace': [[], {
    'glib-2.0': glib.found(), 'jansson': jansson.found(), 'libdw': libdw.found(),
    'libstdc++': libstdcxx.found(),
  }],
  'command': [[], {'jansson': jansson.found()}],
  'python': [['ops', 'compiler'], {
    'the headers of Python 3.11 or later': has_python,
    'the header of DLPack': cc.has_header('dlpack/dlpack.h'),
  }],
  'tests': [['ops', 'compiler', 'vgpu', 'hip', 'trace', 'command'], {
    'cmocka': cmocka.found(), 'every chip in -Dchips': every_chip,
  }],
}

with = {}
foreach part, needs : parts
  missing = []
  foreach other : needs[0]
    missing += with[other] ? [] : f'-D@other@'
  endforeach
  foreach what, found : needs[1]
    missing += found ? [] : what
  endforeach
  lack = 'it needs ' + '; '.join(missing)

  option = get_option(part).disable_auto_if(meson.is_subproject() or (wheel and part == 'tests'))
  if missing.length() > 0 and (option.enabled() or (option.auto() and wheel))
    error(f'-D@part@ cannot be built: @lack@. Supply that, or pass -D@part@=disabled.')
  endif
  with += {part: option.allowed() and missing.length() == 0}
  summary(part, option.allowed() and not with[part] ? [false, lack] : with[part],
    section: 'Built beside the core', bool_yn: true, list_sep: ', ')
endforeach
if with['ops']
  summary('chips', every_chip ? 'all' : chips,
    section: 'Built beside the core', list_sep: ' ')
endif
