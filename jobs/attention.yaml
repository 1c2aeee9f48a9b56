# One test case for an attention kernel with grouped queries and RoPE.
#
#   tgen-mpi --job attention --set seq=8192 -o attention.safetensors
#
# q, k and v are the inputs. rope/cos and rope/sin are [seq, rotary_dim/2]. q_rotated and k_rotated
# are what a RoPE kernel should make of q and k with that table.
params:
  batch: 2
  seq: 4096
  heads: 32
  kv_heads: 8           # each serves heads/kv_heads query heads
  head_dim: 128
  rotary_dim: head_dim  # with less, the rest of each head passes through
  base: 500000
  pairing: half         # NeoX and Llama; `interleaved` for GPT-J
  dtype: bf16           # of q, k and v; the table stays f32

tensors:
  q:
    dims: [batch, seq, heads, head_dim]
    dtype: dtype
    dist: normal
  "{k,v}":
    dims: [batch, seq, kv_heads, head_dim]
    dtype: dtype
    dist: normal
  rope:
    dims: [seq, rotary_dim]
    dist: {name: rope, base: base}
  "{q,k}_rotated":
    from: "{q,k}"
    rotate: {table: rope, pairing: pairing, axis: 1}
