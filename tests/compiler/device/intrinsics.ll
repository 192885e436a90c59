; Reads x, base and power; writes sin(x), sin(base), two powers, sin(x) and cos(x).
define amdgpu_kernel void @intrinsics(ptr addrspace(1) %values) {
  %in = load <3 x float>, ptr addrspace(1) %values
  %x = extractelement <3 x float> %in, i32 0
  %base = extractelement <3 x float> %in, i32 1
  %power = extractelement <3 x float> %in, i32 2

  %pair = shufflevector <3 x float> %in, <3 x float> poison, <2 x i32> <i32 0, i32 1>
  %sines = call <2 x float> @llvm.sin.v2f32(<2 x float> %pair)
  store <2 x float> %sines, ptr addrspace(1) %values

  %base16 = fptrunc float %base to half
  %power16 = fptrunc float %power to half
  %cube16 = call half @llvm.pow.f16(half %base16, half %power16)
  %cube = fpext half %cube16 to float
  %at2 = getelementptr float, ptr addrspace(1) %values, i32 2
  store float %cube, ptr addrspace(1) %at2

  %whole = fptosi float %power to i32
  %again = call float @llvm.powi.f32.i32(float %base, i32 %whole)
  %at3 = getelementptr float, ptr addrspace(1) %values, i32 3
  store float %again, ptr addrspace(1) %at3

  %both = call { float, float } @llvm.sincos.f32(float %x)
  %at4 = getelementptr float, ptr addrspace(1) %values, i32 4
  store { float, float } %both, ptr addrspace(1) %at4
  ret void
}
