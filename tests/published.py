"""Tiny models with random weights, saved as transformers saves published ones."""

import string

import torch
import transformers

WORDS = ["good", "bad", "fine", "awful", "the", "film", "was", "un", "##ly", "##s", "paris", "to", "."]
WORDS += [
    piece
    for sign in string.ascii_lowercase + string.digits
    for piece in (sign, f"##{sign}")
    if piece not in WORDS
]
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}


def _saved(folder, config, preprocessor):
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    preprocessor.save_pretrained(folder)
    return folder


def text_model(folder):
    """It takes 12 pieces, with its marks."""
    vocabulary = {
        token: code for code, token in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])
    }
    config = transformers.BertConfig(
        vocab_size=len(vocabulary), max_position_embeddings=12, initializer_range=0.3, **SIZES
    )
    return _saved(folder, config, transformers.BertTokenizer(vocab=vocabulary))


def image_model(folder):
    processor = transformers.BitImageProcessorPil(
        size={"shortest_edge": 20}, crop_size={"height": 16, "width": 16}
    )
    return _saved(folder, transformers.ViTConfig(image_size=16, patch_size=4, **SIZES), processor)


def wave_model(folder):
    convolutions = {"conv_dim": [8, 8], "conv_stride": [8, 8], "conv_kernel": [8, 8]}
    config = transformers.Wav2Vec2Config(
        **convolutions, num_conv_pos_embeddings=4, num_conv_pos_embedding_groups=2, **SIZES
    )
    return _saved(folder, config, transformers.Wav2Vec2FeatureExtractor())


def spectrum_model(folder):
    """Whisper, on one second."""
    sizes = {
        f"{part}_{key}": size
        for part in ("encoder", "decoder")
        for key, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 16))
    }
    marks = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 0)
    config = transformers.WhisperConfig(vocab_size=8, d_model=16, max_source_positions=50, **sizes, **marks)
    return _saved(folder, config, transformers.WhisperFeatureExtractor(chunk_length=1))


def forecast_model(folder, family="Chronos2"):
    """A Chronos model of the family `Chronos2`, `Chronos3` or `ChronosBolt`."""
    import chronos.chronos_bolt

    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    patches = {
        "context_length": 64,
        "input_patch_size": 4,
        "input_patch_stride": 4,
        "quantiles": [n / 10 for n in range(1, 10)],
    }
    if family == "ChronosBolt":
        kind = chronos.chronos_bolt.ChronosBoltModelForForecasting
        sizes["decoder_start_token_id"] = 0
        patches |= {"prediction_length": 8}
    else:
        kind = getattr(chronos, f"{family}Model")
        patches |= {"output_patch_size": 4, "max_output_patches": 2, "use_reg_token": True}
    torch.manual_seed(0)
    config = kind.config_class(**sizes, chronos_config=patches, chronos_pipeline_class=f"{family}Pipeline")
    model = kind(config)
    for weight in model.parameters():  # some start at 0, and would hide the inputs
        weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return folder
