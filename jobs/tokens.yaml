# The integer inputs of a language model, and of its variable-length and paged attention kernels.
#
#   tgen-mpi --job tokens --set vocab=32000 -o tokens.safetensors
params:
  batch: 8
  seq: 4096
  vocab: 128256
  zipf: 1.0           # token t is drawn in proportion to 1/(t+1)^zipf
  documents: 4*batch  # that the batch*seq tokens are cut into
  page: 16            # tokens in a page of the KV cache

tensors:
  input_ids:
    dims: [batch, seq]
    dtype: i64
    dist: {name: zipf, n: vocab, s: zipf}
  # Counts along each row, whatever the documents. The paged-attention job's restart with them.
  position_ids:
    dims: [batch, seq]
    dtype: i64
    dist: {name: index, axis: 1}
  loss_mask:
    dims: [batch, seq]
    dtype: bool
    dist: {name: bernoulli, p: 0.9}
  # Ascends from 0 to batch*seq; no document is empty.
  cu_seqlens:
    dims: [documents + 1]
    dtype: i32
    dist: {name: offsets, total: batch*seq, min: 1}
  # Every page of the cache once, in random order.
  page_table:
    dims: [batch, (seq + page - 1) // page]
    dtype: i32
    dist: permutation
