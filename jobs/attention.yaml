# One test case for an attention kernel with grouped queries and RoPE.
#
#   tgen-mpi --job attention --set seq=8192 -o attention.safetensors
#   tgen-mpi --job attention --set config=DeepSeek-V3/ -o attention.safetensors
#
# q, k and v are the inputs. rope/cos and rope/sin are [seq, rotary_dim/2]. q_rotated and k_rotated
# are what a RoPE kernel should make of q and k with that table.
params_from: config
params:
  batch: 2
  seq: 4096
  dtype: bf16           # of q, k and v; the table stays f32
  config: none          # a model's folder or config.json, which gives the params from `heads` on
  layer: none           # the config's layer type, where RoPE differs by it
  heads: 32
  kv_heads: 8           # each serves heads/kv_heads query heads
  head_dim: 128
  v_head_dim: head_dim
  rotary_dim: head_dim  # with less, the rest of each head passes through
  rotary_start: 0       # the first channel that is rotated
  base: 500000
  pairing: half         # NeoX and Llama; `interleaved` for GPT-J
  inverse: false
  table: {name: rope, base: base}

tensors:
  q:
    dims: [batch, seq, heads, head_dim]
    dtype: dtype
    dist: normal
  k:
    dims: [batch, seq, kv_heads, head_dim]
    dtype: dtype
    dist: normal
  v:
    dims: [batch, seq, kv_heads, v_head_dim]
    dtype: dtype
    dist: normal
  rope:
    dims: [seq, rotary_dim]
    dist: table
  "{q,k}_rotated":
    from: "{q,k}"
    rotate:
      table: rope
      pairing: pairing
      axis: 1
      inverse: inverse
      channels: "rotary_start:rotary_start + rotary_dim"
