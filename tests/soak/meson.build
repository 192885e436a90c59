soak = executable('soak', 'soak.c', 'worker.c', 'counters.c',
  objects: core_objects,
  dependencies: [wrapped_core, libdrm.partial_dependency(compile_args: true)],
  override_options: ['optimization=1'],
)
test('short soak', find_program('soak.py'),
  args: [meson.project_build_root(), '--short'],
  depends: [soak, krm, libkermes_vgpu, runtime_test_code],
  suite: 'soak',
  timeout: 600,
)
