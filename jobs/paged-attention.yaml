# One step of an inference server, for a paged attention kernel. Lengths have a long tail.
#
#   tgen-mpi --job paged-attention --set decoding=24 -o batch.safetensors
#
# Sequence s has the rows cu_seqlens[s] to cu_seqlens[s+1] of q, k and v: its new tokens, which are
# the last of its seq_lens[s]. Its token t is k_cache[block_table[s, t // page], t % page], and also
# k_dense[cu_seqlens_k[s] + t]. The new tokens are in the cache already, at slot_mapping. Slots that
# no token has hold other random values.
params:
  batch: 32
  decoding: 0             # sequences, the first ones, that have one new token
  tokens: 128*(batch - decoding) + decoding  # new tokens in all
  cached: 512*decoding    # earlier tokens in all, shared among all sequences
  sigma: 1                # of the lengths' logarithm; 0 makes them equal
  max_len: 8192           # of a sequence; it sets the block table's width
  page: 16                # tokens in a page
  pages: (tokens + cached)//page + batch + 1
  pad: -1                 # fills the block table; no sequence gets this page
  heads: 32
  kv_heads: 8
  head_dim: 128
  dtype: bf16

tensors:
  seq_lens:
    dims: [batch]
    dtype: i32
    dist: &batch
      name: batch
      part: seq_lens
      sequences: batch
      decoding: decoding
      tokens: tokens
      cached: cached
      sigma: sigma
      max_len: max_len
      page: page
      pages: pages
      pad: pad
  cu_seqlens: {dims: [batch + 1], dtype: i32, dist: {<<: *batch, part: cu_seqlens}}
  cu_seqlens_k: {dims: [batch + 1], dtype: i32, dist: {<<: *batch, part: cu_seqlens_k}}
  positions: {dims: [tokens], dtype: i64, dist: {<<: *batch, part: positions}}
  slot_mapping: {dims: [tokens], dtype: i64, dist: {<<: *batch, part: slot_mapping}}
  block_table:
    dims: [batch, (max_len + page - 1)//page]
    dtype: i32
    dist: {<<: *batch, part: block_table}
  q: {dims: [tokens, heads, head_dim], dtype: dtype, dist: normal}
  "{k,v}":
    dims: [tokens, kv_heads, head_dim]
    dtype: dtype
    dist: {<<: *batch, part: new}
  "{k,v}_cache":
    key: "{k,v}"
    dims: [pages, page, kv_heads, head_dim]
    dtype: dtype
    dist: {<<: *batch, part: cache}
  "{k,v}_dense":
    key: "{k,v}"
    dims: [tokens + cached, kv_heads, head_dim]
    dtype: dtype
    dist: {<<: *batch, part: dense}
