project('kermes', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=c17', 'buildtype=release', 'debug=true', 'warning_level=2'],
)

pkgconfig = import('pkgconfig')
cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wvla', '-Wstrict-prototypes', language: 'c')

# Private headers are named from the root ("base/pm4.h"), public ones as <kermes/kermes.h>.
public_includes = include_directories('include')
includes = [public_includes, include_directories('.', 'base/shim')]

wheel = get_option('wheel')
# A wheel holds no symbolic links, so there a library's file has the name that programs ask for.
library_version = wheel ? meson.project_version().split('.')[0] : meson.project_version()

libm = cc.find_library('m')
threads = dependency('threads')
libdrm = dependency('libdrm', include_type: 'system')
libdrm_amdgpu = dependency('libdrm_amdgpu', include_type: 'system')
libelf = dependency('libelf', include_type: 'system')
zlib = dependency('zlib', include_type: 'system')
zstd = dependency('libzstd', include_type: 'system')
# msgpack-c took its present name in version 6.
msgpack = dependency('msgpack-c', 'msgpack', include_type: 'system')
jansson = dependency('jansson', include_type: 'system')

clang = find_program('clang-22')
subdir('compiler/effects')
subdir('compiler/device')
subdir('compiler/worker')

core_sources = []
hot_sources = []
core_arguments = []
subdir('base')
subdir('kmd-iface')
subdir('memory')
subdir('loader')
subdir('queues')
subdir('runtime')
subdir('compiler')
subdir('kernels')
subdir('vgpu')
subdir('trace')
subdir('bindings/hip')
subdir('tools')
subdir('bindings/python')
if not wheel
  subdir('examples')
  subdir('tests')
endif
