vgpu_checker_sources = files(
  'caches.c', 'findings.c', 'hazards.c', 'host.c', 'mappings.c', 'order.c', 'pages.c', 'shadow.c',
  'signals.c', 'state.c', 'view.c',
)
vgpu_sources += vgpu_checker_sources
