#include "recipe/rope/models.h"

#include "base/size.h"

#include <string.h>

static const tgen_rope_model generic = {"", 1e4, 1, .head_dim = 0};

static const tgen_rope_model models[] = {
    {"eomt_dinov3 efficientloftr llama4_vision_model musicflamingo pixtral mlcd mlcd_vision_model "
     "sam3_vit_model gemma4_vision kimi_k25_vision minimax_m3_vl_vision muse_glimmer_vision "
     "paddleocr_vl_vision step3p5_vision video_llama_3_vision dinov3_vit sapiens2 vjepa2 "
     "cohere_compass_text glm5_next_text jamba kimi_linear nemotron_h zamba",
     1e4, 1, .head_dim = 0, .quirks = TGEN_MODEL_NO_SEQUENCE},
    {"arcee aria_text blt_patcher chameleon codegen cohere2 dbrx deepseek_ocr2_encoder "
     "deepseek_ocr2_text diffllama doge dots1 esm esmc eurobert exaone4 exaone_moe falcon "
     "falcon_h1 glm4v_text glm_image_text glm_ocr_text gpt_neox_japanese gptj granite "
     "granite4_vision_text granite_swa granitemoe granitemoe_swa granitemoehybrid granitemoeshared "
     "hunyuan_v1_dense hunyuan_v1_moe hunyuan_vl_text hyperclovax idefics jais2 "
     "kyutai_speech_to_text lasr_encoder llama mimi ministral mistral moshi nanochat olmo olmo2 "
     "olmo_hybrid olmoe qwen qwen2 qwen2_moe qwen3_moe qwen3_omni_moe_talker_text roformer "
     "starcoder2 voxtral_realtime_text",
     1e4, 1, .head_dim = 0},
    /* These are not in transformers, but come with their own code. */
    {"Yi aquila baichuan deepseek internlm internlm2 minicpm orion skywork xverse", 1e4, 1,
     .head_dim = 0},
    {"chatglm", 1e4, 0.5, .head_dim = 0},
    {"nomic_bert", 1e3, 1, .head_dim = 0},
    {"qwen3_5_moe_text qwen3_5_text qwen3_next", 1e4, 0.25, .head_dim = 256},
    {"gpt_neox stablelm", 1e4, 0.25, .head_dim = 0},
    {"glm glm4", 1e4, 0.5, .head_dim = 128},
    {"bamba glm4_moe glm4v_moe_text glmasr_encoder nemotron persimmon phi recurrent_gemma", 1e4,
     0.5, .head_dim = 0},
    {"moonshine_streaming", 1e4, 0.8, .head_dim = 0},
    {"moonshine", 1e4, 0.9, .head_dim = 0},
    {"afmoe cohere2_moe dia_decoder dia_encoder hrm_text muse_glimmer_text qwen3 "
     "qwen3_omni_moe_talker_code_predictor seed_oss",
     1e4, 1, .head_dim = 128},
    {"jetmoe", 1e4, 1, .head_dim = 128, .head_alias = "kv_channels"},
    {"zamba2", 1e4, 1, .head_dim = -1, .head_alias = "attention_head_dim"},
    {"gemma gemma2 qwen4_exp_text t5_gemma_module vaultgemma", 1e4, 1, .head_dim = 256},
    {"axk2 minicpm3", 1e4, 1, .head_dim = 32},
    {"axk1 deepseek_v2 deepseek_v3 deepseek_v32 glm4_moe_lite glm_moe_dsa hy_v4 kimi_k2 neucodec "
     "qwen2_5_omni_dit voxtral_realtime_encoder xcodec2 youtu",
     1e4, 1, .head_dim = 64},
    {"timesfm2_5", 1e4, 1, .head_dim = 80},
    {"phi3 phi3_v phi4_multimodal phi4mm", 1e4, 1, .head_dim = 0, .quirks = TGEN_MODEL_LONGROPE},
    {"jina_embeddings_v3", 2e4, 1, .head_dim = 0},
    {"pe_audio_encoder", 1e4, 1, .head_dim = 128, .quirks = TGEN_MODEL_OWN_SCALING},
    {"fuyu", 2.5e4, 0.5, .head_dim = 0},
    {"helium", 1e5, 1, .head_dim = 128},
    {"ernie4_5 llama4_text muse_glimmer_assistant paddleocr_vl_text qwen3_vl_text", 5e5, 1,
     .head_dim = 128},
    {"bitnet blt blt_global_transformer blt_local_decoder blt_local_encoder cohere csm "
     "csm_depth_decoder_model ernie4_5_moe ernie4_5_vl_moe_text evolla EvollaModel flex_olmo "
     "mllama_text_model "
     "qwen3_vl_moe_text",
     5e5, 1, .head_dim = 0},
    {"qwen2_5_omni_talker solar_open", 1e6, 1, .head_dim = 128},
    {"emu3_text_model lfm2 lfm2_moe minimax mixtral phimoe qwen2_5_omni_text qwen2_5_vl_text "
     "qwen2_vl_text qwen3_omni_moe_text",
     1e6, 1, .head_dim = 0},
    {"smollm3", 2e6, 1, .head_dim = 0},
    {"minimax_m2 minimax_m3_vl_text", 5e6, 1, .head_dim = 128},
    {"longcat_flash", 1e7, 1, .head_dim = 64},
    {"hy_v3", 11158840, 1, .head_dim = 128},
    {"cosmos3_edge_text", 1e8, 1, .head_dim = 128},
    {"higgs_audio_v2 ministral3", 1e4, 1, .head_dim = 128, .quirks = TGEN_MODEL_OWN_SCALING},
    {"mistral4", 1e4, 1, .head_dim = 64, .quirks = TGEN_MODEL_OWN_SCALING | TGEN_MODEL_LATENT},
    {"gpt_oss openai_privacy_filter", 1.5e5, 1, .head_dim = 64, .quirks = TGEN_MODEL_OWN_SCALING},
    {"cwm", 1e6, 1, .head_dim = 128, .quirks = TGEN_MODEL_OWN_SCALING},
    {"apertus", 1.2e7, 1, .head_dim = 0, .quirks = TGEN_MODEL_OWN_SCALING},
    {"olmo3", 5e5, 1, .head_dim = 0, .quirks = TGEN_MODEL_FLAT_LAYERS},
    {"gemma3_text gemma3n_text t5gemma2_decoder t5gemma2_text", 1e6, 1, .head_dim = 256,
     .quirks = TGEN_MODEL_FLAT_LAYERS, .sliding_base = 1e4},
    {"modernbert modernbert-decoder", 1.6e5, 1, .head_dim = 0, .quirks = TGEN_MODEL_OWN_LAYERS,
     .sliding_base = 1e4},
    {"diffusion_gemma_text gemma4_text gemma4_unified_text", 1e6, 1, .head_dim = 256,
     .quirks = TGEN_MODEL_OWN_LAYERS, .sliding_base = 1e4, .global_head_dim = 512},
    {"laguna mellum step3p5 zaya", 0, 1, .head_dim = 128, .quirks = TGEN_MODEL_OWN_LAYERS},
    {"neomme", 0, 0, .head_dim = 64, .quirks = TGEN_MODEL_OWN_LAYERS},
    {"mimo_v2_flash", 0, 0.334, .head_dim = 192, .quirks = TGEN_MODEL_OWN_LAYERS},
    {"deepseek_v4", 0, 0.125, .head_dim = 512, .quirks = TGEN_MODEL_OWN_LAYERS | TGEN_MODEL_LATENT},
};

bool tgen_rope_lists(const char *words, const char *name) {
    size_t length = strlen(name);
    for (const char *word = words; *word; word += strspn(word, " ")) {
        size_t size = strcspn(word, " ");
        if (size >= length && strncmp(word, name, length) == 0 &&
            (size == length || (size == length + 5 && strncmp(word + length, "_text", 5) == 0)))
            return true;
        word += size;
    }
    return false;
}

const tgen_rope_model *tgen_rope_model_find(const char *model_type) {
    for (size_t row = 0; row < TGEN_COUNT_OF(models); row++)
        if (tgen_rope_lists(models[row].model_types, model_type))
            return &models[row];
    return &generic;
}

bool tgen_rope_model_is_known(const tgen_rope_model *model) { return model != &generic; }
