project('kermes', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=c17', 'buildtype=release', 'debug=true', 'warning_level=2'],
)

fs = import('fs')
cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wvla', '-Wstrict-prototypes', language: 'c')

# Private headers are named from the root ("base/pm4.h"), public ones as <kermes/kermes.h>.
public_includes = include_directories('include')
includes = [public_includes, include_directories('.', 'base/shim')]

wheel = get_option('wheel')
# A wheel holds no symbolic links, so there a library's file has the name that programs ask for.
library_version = wheel ? meson.project_version().split('.')[0] : meson.project_version()

# What only Kermes itself opens or runs is in a directory that no loader searches.
private_libdir = get_option('libdir') / 'kermes'
# meson-python sets a wheel's paths itself.
beside_itself = wheel ? '' : '$ORIGIN'
# The static libraries are made from the shared ones' objects, which must hold machine code.
archivable = '-fno-lto'

libm = cc.find_library('m')
libdl = cc.find_library('dl')
threads = dependency('threads')
libdrm = dependency('libdrm', include_type: 'system')
libdrm_amdgpu = dependency('libdrm_amdgpu', include_type: 'system')
libelf = dependency('libelf', include_type: 'system')
zlib = dependency('zlib', include_type: 'system')
zstd = dependency('libzstd', include_type: 'system')
# msgpack-c took its present name in version 6.
msgpack = dependency('msgpack-c', 'msgpack', method: 'pkg-config', include_type: 'system')

subdir('options')

if with['compiler'] or (with['ops'] and not borrows_compiler)
  subdir('compiler/effects')
  subdir('compiler/device')
  subdir('compiler/worker')
endif
if with['ops']
  device_compiler = borrows_compiler ? find_program(get_option('krm_cc')) : krm_cc
  # A custom_target's command: append '--chip=CHIPS', and name a depfile.
  device_compile = [
    device_compiler, '--cache', device_compiler.full_path() + '.cache',
    '--jobs=1', '-Wall', '-Wextra', '-Werror',
    '-I', meson.project_source_root() / 'include', '-I', meson.project_source_root(),
    '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@',
  ]
endif

core_sources = []
hot_sources = []
core_arguments = []
# Libraries that krm finds at run time.
krm_opens = []
subdir('base')
subdir('kmd-iface')
subdir('memory')
subdir('loader')
subdir('queues')
subdir('runtime')
foreach part, directory : {
  'compiler': 'compiler',
  'ops': 'kernels',
  'vgpu': 'vgpu',
  'trace': 'trace',
  'hip': 'bindings/hip',
  'command': 'tools',
  'python': 'bindings/python',
}
  if with[part]
    subdir(directory)
  endif
endforeach
if not wheel
  subdir('packaging')
endif
if with['tests']
  subdir('examples')
  subdir('tests')
endif
