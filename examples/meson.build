foreach name : ['saxpy', 'batches']
  custom_target(name + '.co',
    input: name + '_kernel.c',
    output: name + '.co',
    depfile: name + '.d',
    command: device_compile + ['--chip=gfx1100'],
    build_by_default: true,
  )
endforeach
executable('saxpy', 'saxpy.c', dependencies: kermes)
# Without tail calls, a trace names every caller.
executable('batches', 'batches.c', dependencies: kermes, override_options: ['optimization=1'])

gram_code = custom_target('gram.co',
  input: 'gram_kernel.c',
  output: 'gram.co',
  depfile: 'gram.d',
  command: device_compile + ['--chip', ','.join(kernel_targets)],
  build_by_default: true,
)
gram = executable('gram', 'gram.c', dependencies: kermes)

subdir('llm')
subdir('split')
