# Every chip in base/chips.c. A generic target would leave out older releases of HIP.
bench_chips = [
  'gfx90a', 'gfx942', 'gfx950',
  'gfx1030', 'gfx1031', 'gfx1032', 'gfx1033', 'gfx1034', 'gfx1035', 'gfx1036',
  'gfx1100', 'gfx1101', 'gfx1102', 'gfx1103', 'gfx1150', 'gfx1151', 'gfx1152', 'gfx1153',
  'gfx1200', 'gfx1201',
]

bench_sources = files(
  'command.c', 'sides.c', 'results.c', 'print.c', 'simulator.c',
  'worker.c', 'kermes.c', 'hip.c', 'scene.c', 'steps.c',
  'rows.c', 'launch_rows.c', 'graph_rows.c', 'call_rows.c', 'process_rows.c', 'packet_rows.c',
)
bench_argument = '-DBENCH_CHIPS(X)='
foreach chip : bench_chips
  code = custom_target(
    input: 'kernels.device.c',
    output: chip + '.co',
    depfile: chip + '.d',
    command: device_compile + ['--chip', chip, '-mcode-object-version=5'],
  )
  bench_sources += custom_target('bench_' + chip + '.o',
    input: ['../../kernels/embed.S', code],
    output: chip + '.o',
    command: cc.cmd_array() + [
      '-c', '@INPUT0@', '-o', '@OUTPUT@',
      '-DFILE="@INPUT1@"', f'-DNAME="@chip@"', '-DSYMBOL=bench_code_' + chip,
    ],
  )
  bench_argument += f'X(@chip@)'
endforeach
