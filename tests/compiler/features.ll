; Sets a feature that its chip's name leaves open, which then marks the whole code object.
define amdgpu_kernel void @k() "target-features"="-xnack" {
  ret void
}
