selftest_sources = files(
  'command.c', 'climb.c', 'attempt.c', 'report.c', 'ladder.c', 'rung.c',
  'basics.c', 'ordering.c', 'risks.c', 'operand.c', 'ops.c', 'attention.c', 'constants.c',
)
targets = []
# The generic target for CDNA 3 and 4 lacks gfx950's faster matrix instructions.
foreach target : kernel_targets + ['gfx950']
  targets += target in chosen_targets ? target : []
endforeach
code = custom_target(
  input: 'kernels.device.c',
  output: 'kernels.bundle',
  depfile: 'kernels.d',
  command: device_compile + ['--chip', ','.join(targets)],
)
selftest_sources += custom_target('selftest_code.o',
  input: ['../../kernels/embed.S', code],
  output: 'code.o',
  command: embed + ['-DFILE="@INPUT1@"', '-DNAME=""', '-DSYMBOL=selftest_code'],
)
