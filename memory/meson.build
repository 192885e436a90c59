core_sources += files('address_map.c', 'footprint.c', 'heap.c', 'lookup.c')
