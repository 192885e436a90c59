bench_sources = files(
  'command.c', 'sides.c', 'results.c', 'print.c', 'simulator.c',
  'worker.c', 'kermes.c', 'hip.c', 'scene.c', 'steps.c',
  'rows.c', 'launch_rows.c', 'graph_rows.c', 'call_rows.c', 'process_rows.c', 'packet_rows.c',
)
bench_argument = '-DBENCH_CHIPS(X)='
# A generic target would leave out older releases of HIP.
foreach chip : chips
  code = custom_target(
    input: 'kernels.device.c',
    output: chip + '.co',
    depfile: chip + '.d',
    command: device_compile + ['--chip', chip, '-mcode-object-version=5'],
  )
  bench_sources += custom_target('bench_' + chip + '.o',
    input: ['../../kernels/embed.S', code],
    output: chip + '.o',
    command: embed + ['-DFILE="@INPUT1@"', f'-DNAME="@chip@"', '-DSYMBOL=bench_code_' + chip],
  )
  bench_argument += f'X(@chip@)'
endforeach
