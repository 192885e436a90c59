core_sources += files('address_map.c', 'heap.c', 'lookup.c')
