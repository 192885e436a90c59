engine_rig = static_library('engine-rig', 'rig.c', 'packets.c',
  vgpu_engine_sources, vgpu_checker_sources, vgpu_chip_source,
  include_directories: includes,
  dependencies: [cmocka, threads, libdrm],
)

foreach name : ['pm4', 'sdma', 'aql', 'checker', 'mutations', 'random']
  test('engines-' + name,
    executable('test_' + name, 'test_' + name + '.c',
      include_directories: includes,
      link_with: engine_rig,
      dependencies: [cmocka, threads],
    ),
    suite: 'vgpu',
    timeout: 300,
  )
endforeach

benchmark('engines',
  executable('bench_engines', 'bench_engines.c',
    include_directories: includes,
    link_with: engine_rig,
    dependencies: [cmocka, threads],
  ),
  timeout: 300,
)
