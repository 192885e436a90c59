driver_test_dependencies = [cmocka, jansson, libdrm, libdrm_amdgpu, threads]
driver_rig = static_library('driver-rig', 'rig.c', 'drm_rig.c',
  include_directories: includes,
  dependencies: driver_test_dependencies,
)
offender = executable('offender', 'offender.c', vgpu_report_source,
  include_directories: includes,
  dependencies: [libdrm, threads],
)
can_sanitize = cc.links('int main(void) { return 0; }', args: '-fsanitize=address', name: 'ASan')
sanitize = can_sanitize and get_option('b_sanitize') == 'none' ? ['-fsanitize=address'] : []
sanitized_offender = executable('sanitized_offender', 'offender.c', vgpu_report_source,
  c_args: sanitize,
  link_args: sanitize,
  include_directories: includes,
  dependencies: [libdrm, threads],
  override_options: ['b_lundef=false'],
)
driver_test_environment = {
  'SANITIZED': can_sanitize ? sanitized_offender.full_path() : '',
  'KRM': krm.full_path(),
  'VGPU': libkermes_vgpu.full_path(),
  'OFFENDER': offender.full_path(),
  'BINDIR': get_option('bindir'),
  'LIBDIR': private_libdir,
  'LIBRARIES': ':'.join(meson.project_build_root() / 'runtime',
                        meson.project_build_root() / 'kernels'),
}

foreach name : ['gem', 'submission', 'kfd', 'sim']
  test('driver-' + name,
    executable('test_' + name, 'test_' + name + '.c',
      include_directories: includes,
      link_with: driver_rig,
      dependencies: driver_test_dependencies,
    ),
    env: driver_test_environment,
    depends: [krm, libkermes_vgpu, offender, sanitized_offender],
    workdir: meson.current_build_dir(),
    suite: 'vgpu',
    timeout: 300,
  )
endforeach

# For tests/conformance/hip.py.
executable('hip_client', '../../conformance/hip_client.c', include_directories: includes)
foreach chip : ['gfx1030', 'gfx1100', 'gfx1103', 'gfx1151', 'gfx1201', 'gfx90a', 'gfx942']
  custom_target(
    input: '../../conformance/hip_kernels.device.c',
    output: 'hip_kernels.' + chip + '.co',
    depfile: 'hip_kernels.' + chip + '.d',
    command: device_compile + ['--chip=' + chip],
    build_by_default: true,
  )
endforeach
