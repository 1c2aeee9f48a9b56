# The operands of a block-scaled GEMM, a @ b.T, with blocks along k.
#
#   tgen-mpi --job gemm-mxfp4 --set m=8192 -o gemm.safetensors
#
# a/codes and a/scales go to the kernel. a_values holds exactly the numbers that they stand for, so
# the reference result is a_values @ b_values.T. They are bf16, or f32 under a tensor scale:
#
#   tgen-mpi --job gemm-mxfp4 --set dtype=nvfp4 --tensor-scale auto -o gemm.safetensors
params:
  m: 4096
  n: 4096
  k: 4096       # a multiple of the block: 32, or 16 for nvfp4
  dtype: mxfp4  # or another block format: mxfp8, mxfp6, nvfp4

dtype: dtype
dist: normal

tensors:
  a: {dims: [m, k]}
  b: {dims: [n, k]}
  # Tensors that share a key are made from the same random numbers.
  a_values: {dims: [m, k], key: a, store_as: auto}
  b_values: {dims: [n, k], key: b, store_as: auto}
