"""Configs of transformers' causal language models: each one shrunk, and a large one."""
import copy
from typing import Any, Dict

import transformers

SIZES = {
    64: "hidden_size d_model n_embd dim embedding_size embedding_dim word_embed_proj_dim emb_dim "
        "attention_hidden_size lru_width hidden_size_global cross_attention_hidden_size "
        "input_embedding_size output_embedding_size",
    128: "intermediate_size ffn_dim decoder_ffn_dim encoder_ffn_dim ffn_hidden_size d_inner dff "
         "intermediate_size_mlp dense_intermediate_size feed_forward_size dim_ff mamba_d_ssm",
    32: "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size "
        "expert_ffn_hidden_size moe_shared_expert_intermediate_size q_lora_rank kv_lora_rank "
        "o_lora_rank mamba_head_dim mamba_d_head mamba_chunk_size chunk_size",
    16: "head_dim dim_head d_head kv_channels attention_head_size v_head_dim qk_head_dim "
        "global_head_dim linear_key_head_dim linear_value_head_dim hidden_size_per_layer_input "
        "mamba_d_state ssm_state_size state_size index_head_dim swa_head_dim",
    8: "rotary_dim qk_rope_head_dim qk_nope_head_dim num_experts num_local_experts "
       "n_routed_experts moe_num_experts",
    4: "num_attention_heads n_head n_heads num_heads attention_heads decoder_attention_heads "
       "encoder_attention_heads num_decoder_attention_heads num_encoder_attention_heads "
       "num_key_value_heads mamba_n_heads mamba_num_heads linear_num_key_heads "
       "linear_num_value_heads index_n_heads swa_num_attention_heads swa_num_key_value_heads "
       "num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers num_blocks",
    2: "num_experts_per_tok moe_topk moe_k top_k_experts n_group o_groups depth",
    1: "topk_group n_groups mamba_n_groups",
    512: "vocab_size vocab_size_per_layer_input",
}
SMALL = {key: size for size, keys in SIZES.items() for key in keys.split()}
# What the sizes above, or a model's own defaults, leave inconsistent.
EXCEPTIONS: Dict[str, Dict[str, Any]] = {
    "blt": {"encoder_hash_byte_group_vocab": 512},
    "cohere_compass_text": {"rope_parameters": {"full_attention": {
        "rope_type": "default", "rope_theta": 1e4, "mrope_section": [3, 3, 2]}}},
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_v2": {"num_experts_per_tok": 2},
    "deepseek_v4": {"dtype": "float32"},  # from_pretrained mixes its types in bf16
    "dots1": {"n_routed_experts": 8, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "gemma3n_text": {"num_kv_shared_layers": 0, "intermediate_size": 128},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]]},
    "hunyuan_v1_dense": {"head_dim": 16},
    "hunyuan_v1_moe": {"head_dim": 16},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "longcat_flash": {"head_dim": 8},
    "mamba2": {"num_heads": 8},
    "mimo_v2_flash": {"num_key_value_heads": 2, "head_dim": 24},
    "ministral": {"head_dim": 16},
    "nemotron": {"num_key_value_heads": 2},
    "qwen4_exp_text": {"indexer_n_heads": 4, "indexer_kv_heads": 1, "indexer_head_dim": 16,
                       "indexer_budget": 8, "indexer_compress_ratio": 2},
    "reformer": {"is_decoder": True, "axial_pos_embds_dim": [16, 48], "dtype": "float32"},
    "xlnet": {"dtype": "float32"},
    "xmod": {"default_language": "en_XX"},
    "zamba": {"num_hidden_layers": 14, "attention_head_dim": 32, "attention_hidden_size": 128},
    "zamba2": {"layers_block_type": ["mamba", "hybrid"] * 2, "attention_hidden_size": 128},
    "zaya": {"num_experts_per_tok": 1},
}


def shrunk_settings(config: Any) -> Dict[str, Any]:
    settings: Dict[str, Any] = {}
    for key, value in vars(config).items():
        if isinstance(value, transformers.PreTrainedConfig):
            settings[key] = {"model_type": value.model_type, **shrunk_settings(value)}
        elif key in SMALL and type(value) is int and value > 0:
            settings[key] = SMALL[key]
        elif key.endswith(("_token_id", "_index")) and type(value) is int and value >= 512:
            settings[key] = 500 + value % 12
    if "qk_rope_head_dim" in settings:  # of which these follow
        settings.pop("head_dim", None)
        settings.pop("qk_head_dim", None)
    return {**settings, **copy.deepcopy(EXCEPTIONS.get(config.model_type, {}))}


def small_config(model_type: str, **changes: Any) -> Any:
    kind = transformers.CONFIG_MAPPING[model_type]
    return kind(**{"dtype": "bfloat16", **shrunk_settings(kind()), **changes})


def llama_8b(**changes: Any) -> Any:
    return transformers.LlamaConfig(**{"intermediate_size": 14336, "num_key_value_heads": 8,
                                       "vocab_size": 128256, "dtype": "bfloat16", **changes})
