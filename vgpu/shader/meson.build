# Its own library, for its own flags: results must not depend on whether the host fuses a
# multiply and an add, and loops over lanes vectorise only without errno and traps.
vgpu_shader_arguments = ['-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math']
# Not every loop vectorises, and the fences order simulated memory, which TSan need not follow.
vgpu_shader_arguments += cc.get_supported_arguments('-Wno-pass-failed', '-Wno-tsan')

vgpu_shader_needs = [libm, threads, libelf, libdl, libdw]
vgpu_shader_library = static_library('vgpu-shader',
  'atomics.c', 'code_lock.c', 'code_search.c', 'control.c', 'convert.c', 'decode.c', 'disassembler.c',
  'dispatch.c', 'division.c', 'floats.c', 'footprint.c', 'handovers.c', 'host.c', 'isa.c',
  'lanes.c', 'late_stores.c', 'lds.c', 'locate.c', 'matrix.c', 'matrix_decode.c', 'memory_decode.c',
  'program.c', 'races.c', 'scalar.c', 'scalar_memory.c', 'spin_loops.c', 'syntax.c',
  'valu_decode.c', 'valu_float.c', 'valu_integer.c', 'valu_run.c', 'vector_memory.c', 'waits.c',
  'wave.c',
  c_args: vgpu_shader_arguments,
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  dependencies: vgpu_shader_needs,
  pic: true,
)
vgpu_shader = declare_dependency(link_with: vgpu_shader_library, dependencies: vgpu_shader_needs)
vgpu_dependencies += vgpu_shader
