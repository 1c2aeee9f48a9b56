# Random weights under the names that transformers' LlamaForCausalLM loads. The defaults have the
# shapes of Llama 3 8B: 15 GiB.
#
#   srun tgen-mpi --job llama-weights -o model.safetensors
#
# from_pretrained also needs a config.json in that folder, with "model_type": "llama" and the keys
# that are named here.
params:
  layers: 32            # num_hidden_layers
  hidden: 4096          # hidden_size
  intermediate: 14336   # intermediate_size
  heads: 32             # num_attention_heads
  kv_heads: 8           # num_key_value_heads
  head_dim: hidden/heads
  vocab: 128256         # vocab_size
  std: 0.02
  dtype: bf16

dtype: dtype
dist: {name: normal, std: std}

tensors:
  model.embed_tokens.weight:
    dims: [vocab, hidden]
  model.layers.{0..layers-1}.self_attn.q_proj.weight:
    dims: [heads*head_dim, hidden]
  model.layers.{0..layers-1}.self_attn.{k,v}_proj.weight:
    dims: [kv_heads*head_dim, hidden]
  model.layers.{0..layers-1}.self_attn.o_proj.weight:
    dims: [hidden, heads*head_dim]
  model.layers.{0..layers-1}.mlp.{gate,up}_proj.weight:
    dims: [intermediate, hidden]
  model.layers.{0..layers-1}.mlp.down_proj.weight:
    dims: [hidden, intermediate]
  model.layers.{0..layers-1}.{input,post_attention}_layernorm.weight: &norm
    dims: [hidden]
    dist: {name: const, value: 1}
  model.norm.weight: *norm
  lm_head.weight:
    dims: [vocab, hidden]
