"""A tiny model with random weights for each family, and what the libraries' own pipelines make of samples."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import sentence_transformers
import tokenizers
import torch
import transformers as tf
from sentence_transformers.sentence_transformer import modules as st

from tests.published import SIZES, WORDS

LIMIT = 24
"""The positions of the text models."""


def word_pieces(**options):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    options |= {"model_input_names": ["input_ids", "attention_mask"]}
    return tf.BertTokenizer(vocab={token: code for code, token in enumerate(tokens)}, **options)


def byte_pairs(kind, **options):
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>"]
    tokens += sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    return kind(vocab={token: code for code, token in enumerate(tokens)}, merges=[], **options)


def mean(outputs):
    return outputs.last_hidden_state.mean(1)


def first(outputs):
    return outputs.last_hidden_state[:, 0]


def pooler(outputs):
    return outputs.pooler_output.flatten(1)


@dataclass(frozen=True)
class Family:
    field: str
    """The column of the test's table that it reads."""
    model: str
    """The class in transformers."""
    config: dict
    preprocessor: Callable
    summary: Callable = mean

    def save(self, folder):
        torch.manual_seed(0)
        kind = getattr(tf, self.model)
        model = kind(kind.config_class(**self.config))
        with torch.no_grad():  # so that every weight matters, and no output fades to nothing
            for weight in model.parameters():
                weight += 0.15 * torch.randn_like(weight)
            if norms := [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]:
                for norm in norms:
                    norm.reset_parameters()
                    norm.momentum = 1.0
                model(
                    2 * torch.randn(16, 3, 64, 64) + torch.randn(16, 3, 1, 1)
                )  # which sets their statistics
        model.save_pretrained(folder)
        self.preprocessor().save_pretrained(folder)
        return folder

    @torch.no_grad()
    def run(self, folder, sample):
        """The library's outputs for one sample alone."""
        options = {"mask_ratio": 0.0} if "MAE" in self.model else {}
        model = getattr(tf, self.model).from_pretrained(folder, **options)
        model = model.base_model if "For" in self.model else model
        model = model.get_encoder() if model.config.is_encoder_decoder else model
        options = {"text": {"truncation": True, "max_length": LIMIT}, "clip": {"sampling_rate": 16_000}}
        return model(**self.preprocessor()(sample, return_tensors="pt", **options.get(self.field, {})))

    def embed(self, folder, samples):
        return torch.cat([self.summary(self.run(folder, each)) for each in samples]).numpy()


@dataclass(frozen=True)
class Embedder:
    """A model of sentence-transformers."""

    base: Family
    modules: Callable
    options: dict = field(default_factory=dict)
    field = "text"

    def save(self, folder):
        transformer = st.Transformer(str(self.base.save(folder / "base")), max_seq_length=LIMIT - 4)
        model = sentence_transformers.SentenceTransformer(
            modules=[transformer, *self.modules()], **self.options
        )
        model.save(str(folder), create_model_card=False)
        return folder

    def embed(self, folder, samples):
        model = sentence_transformers.SentenceTransformer(str(folder), local_files_only=True)
        return np.concatenate([model.encode([each]) for each in samples])


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


text, image, sound = (partial(Family, name) for name in ("text", "picture", "clip"))

TEXT = SIZES | {"vocab_size": 400, "max_position_embeddings": LIMIT, "pad_token_id": 0}
DECODER = TEXT | {"num_key_value_heads": 1, "head_dim": 8, "bos_token_id": 0, "eos_token_id": 2}
T5 = {"vocab_size": 400, "d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
HALVES = {
    f"{part}_{key}": size
    for part in ("encoder", "decoder")
    for key, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 16))
} | dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 1)
PATCHES = SIZES | {"image_size": 32, "patch_size": 8}
SQUARE = {"height": 32, "width": 32}
CROPPING = {"size": {"shortest_edge": 36}, "crop_size": SQUARE}
SWIN = {"embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2], "window_size": 2, "patch_size": 4}
WAVES = SIZES | {
    "conv_dim": [8, 8],
    "conv_stride": [5, 4],
    "conv_kernel": [10, 8],
    "num_conv_pos_embeddings": 6,
    "num_conv_pos_embedding_groups": 2,
}
limited_pieces = partial(word_pieces, model_max_length=LIMIT)
stretching = partial(tf.ViTImageProcessorPil, size=SQUARE)
cropping = partial(tf.BitImageProcessorPil, **CROPPING)
convnext_crop = partial(tf.ConvNextImageProcessorPil, size={"shortest_edge": 32})


def real_frames(outputs, clip):
    return outputs.last_hidden_state[:, : -(-len(clip) // 320)].mean(1)


class Whisper(Family):
    def embed(self, folder, samples):
        """It hears a whole second, and has a frame for each 320 samples."""
        return torch.cat([real_frames(self.run(folder, each), each) for each in samples]).numpy()


BERT = text("BertModel", TEXT, word_pieces)
QWEN = text("Qwen3Model", DECODER, partial(byte_pairs, tf.Qwen2Tokenizer, padding_side="left"))
FAMILIES = {
    "bert": BERT,
    "albert": text("AlbertForMaskedLM", TEXT | {"embedding_size": 8}, word_pieces),
    "byt5": text("T5Model", T5, partial(tf.ByT5Tokenizer, model_max_length=LIMIT)),
    "bart": text(
        "BartModel",
        HALVES | {"vocab_size": 400, "d_model": 16, "max_position_embeddings": LIMIT},
        partial(byte_pairs, tf.RobertaTokenizer),
    ),
    "deberta-v2": text(
        "DebertaV2Model", TEXT | {"relative_attention": True, "position_buckets": 8}, word_pieces
    ),
    "distilbert": text(
        "DistilBertModel", TEXT | {"hidden_dim": 32}, partial(word_pieces, truncation_side="left")
    ),
    "gpt2": text(
        "GPT2Model", TEXT | {"bos_token_id": 5, "eos_token_id": 5}, partial(byte_pairs, tf.GPT2Tokenizer)
    ),
    "modernbert": text(
        "ModernBertModel",
        TEXT | {"local_attention": 4} | {f"{mark}_token_id": 2 for mark in ("bos", "eos", "cls", "sep")},
        word_pieces,
    ),
    "mpnet": text(
        "MPNetModel", TEXT | {"max_position_embeddings": LIMIT + 2}, partial(byte_pairs, tf.RobertaTokenizer)
    ),
    "qwen3": QWEN,
    "roberta": text(
        "RobertaForMaskedLM",
        TEXT | {"max_position_embeddings": LIMIT + 2, "pad_token_id": 1},
        partial(byte_pairs, tf.RobertaTokenizer),
    ),
    "t5": text("T5Model", T5, limited_pieces),
    "t5-encoder": text("T5EncoderModel", T5, limited_pieces),
    "sentence-cls-dense": Embedder(BERT, lambda: [st.Pooling(16, "cls"), st.Dense(16, 6), st.Normalize()]),
    "sentence-last-token-prompt": Embedder(
        QWEN,
        lambda: [st.Pooling(16, "lasttoken"), st.Normalize()],
        {"prompts": {"query": "q: "}, "default_prompt_name": "query"},
    ),
    "sentence-prompt-left-out": Embedder(
        BERT,
        lambda: [st.Pooling(16, ("mean", "max", "cls"), include_prompt=False), st.LayerNorm(48)],
        {"prompts": {"topic": "the film was "}, "default_prompt_name": "topic"},
    ),
    "beit": image(
        "BeitModel",
        PATCHES | {"use_relative_position_bias": True},
        partial(tf.BeitImageProcessorPil, size=SQUARE, do_center_crop=False),
        pooler,
    ),
    "clip-vision": image("CLIPVisionModel", PATCHES, partial(tf.CLIPImageProcessorPil, **CROPPING), pooler),
    "convnext": image(
        "ConvNextModel", {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]}, convnext_crop, pooler
    ),
    "dinov2": image("Dinov2Model", PATCHES | {"image_size": 48}, cropping, pooler),
    "dinov3": image("DINOv3ViTModel", PATCHES | {"num_register_tokens": 2}, stretching, pooler),
    "efficientnet": image(
        "EfficientNetModel",
        {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128},
        partial(tf.EfficientNetImageProcessorPil, size={"height": 64, "width": 64}, rescale_offset=True),
        pooler,
    ),
    "mobilenet-v2": image(
        "MobileNetV2Model",
        {"depth_multiplier": 0.1},
        partial(tf.MobileNetV2ImageProcessorPil, **CROPPING),
        pooler,
    ),
    "mobilevit": image(
        "MobileViTModel",
        {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8, 8, 8, 8, 8, 8, 16], "num_attention_heads": 2},
        partial(
            tf.MobileViTImageProcessorPil, size={"shortest_edge": 70}, crop_size={"height": 64, "width": 64}
        ),
        pooler,
    ),
    "resnet": image(
        "ResNetForImageClassification",
        {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
        convnext_crop,
        pooler,
    ),
    "swin": image(
        "SwinModel", SWIN, partial(tf.ViTImageProcessorPil, size={"height": 34, "width": 34}), pooler
    ),
    "vit": image("ViTForImageClassification", PATCHES, stretching, first),
    "vit-mae": image("ViTMAEModel", PATCHES, stretching, first),
    "data2vec-audio": sound(
        "Data2VecAudioModel",
        WAVES | {"num_conv_pos_embeddings": 2, "conv_pos_kernel_size": 5},
        partial(tf.Wav2Vec2FeatureExtractor, return_attention_mask=True),
    ),
    "hubert": sound(
        "HubertModel",
        WAVES | {"feat_extract_norm": "layer", "do_stable_layer_norm": True},
        partial(tf.Wav2Vec2FeatureExtractor, return_attention_mask=True),
    ),
    "wav2vec2": sound("Wav2Vec2ForCTC", WAVES, tf.Wav2Vec2FeatureExtractor),
    "wavlm": sound("WavLMModel", WAVES, partial(tf.Wav2Vec2FeatureExtractor, do_normalize=False)),
    "whisper": Whisper(
        "clip",
        "WhisperModel",
        HALVES | {"vocab_size": 8, "d_model": 16, "max_source_positions": 50},
        partial(tf.WhisperFeatureExtractor, chunk_length=1),
    ),
}
