; Asks for every user SGPR that all chips have, which no compiled kernel does, and stores them with
; two words that they point at.
    .text
    .globl sgprs
    .protected sgprs
    .p2align 8
    .type sgprs,@function
sgprs:
    s_load_dwordx2 s[16:17], s[4:5], 0 ; the argument
    s_load_dword s9, s[0:1], 28        ; the dispatch packet's group_segment_size
    s_load_dword s10, s[2:3], 72       ; the queue's max_cu_id
    .if .amdgcn.gfx_generation_number >= 12
    s_wait_kmcnt 0
    .else
    s_waitcnt lgkmcnt(0)
    .endif
    v_mov_b32 v0, s6                   ; dispatch id
    v_mov_b32 v1, s8                   ; private size
    v_mov_b32 v2, s9
    v_mov_b32 v3, s10
    v_mov_b32 v4, 0
    global_store_dwordx4 v4, v[0:3], s[16:17]
    s_endpgm

    .data
primes: ; kernels.device.c has a static variable of this name too
    .long 0

    .rodata
    .p2align 6
    .macro descriptor waves, scratch
    .amdhsa_kernel sgprs
        .amdhsa_group_segment_fixed_size 64
        .amdhsa_private_segment_fixed_size 24
        .amdhsa_kernarg_size 8
        .amdhsa_user_sgpr_dispatch_ptr 1
        .amdhsa_user_sgpr_queue_ptr 1
        .amdhsa_user_sgpr_kernarg_segment_ptr 1
        .amdhsa_user_sgpr_dispatch_id 1
        .amdhsa_user_sgpr_private_segment_size 1
        .amdhsa_next_free_vgpr 5
        .amdhsa_next_free_sgpr 18
        \waves
        \scratch 1
    .end_amdhsa_kernel
    .endm
    .if .amdgcn.gfx_generation_number >= 11
    descriptor ".amdhsa_wavefront_size32 1", .amdhsa_enable_private_segment
    .elseif .amdgcn.gfx_generation_number == 10
    descriptor ".amdhsa_wavefront_size32 1", .amdhsa_system_sgpr_private_segment_wavefront_offset
    .elseif .amdgcn.gfx_generation_minor == 0
    descriptor ".amdhsa_accum_offset 8", .amdhsa_system_sgpr_private_segment_wavefront_offset
    .else
    descriptor ".amdhsa_accum_offset 8", .amdhsa_enable_private_segment
    .endif

    .ifndef NO_METADATA
    .amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: sgprs
    .symbol: sgprs.kd
    .args: [{.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}]
    .kernarg_segment_size: 8
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 64
    .private_segment_fixed_size: 24
    .max_flat_workgroup_size: 2
    .reqd_workgroup_size: [1, 1, 1]
    .wavefront_size: 32
    .sgpr_count: 18
    .vgpr_count: 5
    .end_amdgpu_metadata
    .endif
