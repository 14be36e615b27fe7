"""Tiny models of the real classes, and a tiny corpus, made on the spot."""

import csv
import json
import string
import wave

import numpy as np
import torch

WORDS = ["the", "boy", "girl", "takes", "a", "cookie", "uh", "um", "thing", "water", "sink", ".", "-"]


def text_model(folder, family="Bert", layers=2):
    import transformers

    torch.manual_seed(0)
    vocabulary = {word: n for n, word in enumerate(["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
    sizes = {"hidden_size": 16, "num_hidden_layers": layers, "num_attention_heads": 2, "intermediate_size": 32}
    if family == "DistilBert":
        sizes = {"dim": 16, "n_layers": layers, "n_heads": 2, "hidden_dim": 32}
    config = getattr(transformers, f"{family}Config")(
        vocab_size=len(vocabulary), max_position_embeddings=64 + 2 * (family == "Roberta"), pad_token_id=1, **sizes
    )
    getattr(transformers, f"{family}Model")(config).save_pretrained(folder)
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return str(folder)


def language_model(folder):
    import transformers

    torch.manual_seed(0)
    vocabulary = {word: n for n, word in enumerate(["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 32, "initializer_range": 0.5}
    config = transformers.GPT2Config(vocab_size=len(vocabulary), bos_token_id=2, eos_token_id=3, **sizes)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    transformers.BertTokenizer(vocab=vocabulary, bos_token="[CLS]").save_pretrained(folder)
    return str(folder)


def speech_model(folder, family="Hubert", large=False):
    """``large`` gives the layout of XLS-R and the large models: layer norms, and a norm after the last layer."""
    import transformers

    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(
        hidden_size=16,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=32,
        conv_dim=(8,) * 7,
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        do_stable_layer_norm=large,
        conv_bias=large,
        feat_extract_norm="layer" if large else "group",
    )
    getattr(transformers, f"{family}Model")(config).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=large).save_pretrained(folder)
    return str(folder)


def whisper_model(folder, frames=1500):
    """A tiny model that has positions for so many frames."""
    import transformers

    torch.manual_seed(0)
    sizes = {"d_model": 16, "encoder_layers": 3, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 8}
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0)
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    config = transformers.WhisperConfig(vocab_size=4, max_source_positions=frames, **sizes, **heads, **tokens)
    transformers.WhisperModel(config).save_pretrained(folder)
    transformers.WhisperFeatureExtractor().save_pretrained(folder)
    return str(folder)


def ctc_model(folder):
    from transformers import Wav2Vec2Config, Wav2Vec2CTCTokenizer, Wav2Vec2FeatureExtractor, Wav2Vec2ForCTC

    vocabulary = ["<pad>", "<s>", "</s>", "<unk>", "|", *string.ascii_uppercase]
    (folder / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(vocabulary)}))
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    model = Wav2Vec2ForCTC(Wav2Vec2Config(vocab_size=len(vocabulary), conv_dim=[8] * 7, **sizes))
    for part in (model, Wav2Vec2CTCTokenizer(folder / "vocab.json"), Wav2Vec2FeatureExtractor()):
        part.save_pretrained(folder)
    return str(folder)


def sets(changes):
    return [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]


CELLS = {"speech.depth": 3, "speech.channels": 8, "speech.image.size": 64}


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes((np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes())


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def corpus(folder, speakers=24, signal=True, seed=0):
    """Cases hum higher and say "uh" more, if there is a ``signal``. The last third are the test speakers."""
    generator, rows = np.random.default_rng(seed), []
    folder.mkdir(parents=True, exist_ok=True)
    for n in range(speakers):
        name, label = f"{n:03}", n % 2
        ill = label if signal else generator.integers(2)
        time = np.arange(generator.integers(12000, 24000)) / 16000
        tone = np.sin(2 * np.pi * (300 + 1500 * ill + 200 * generator.random()) * time)
        write_wav(folder / f"{name}.wav", 0.2 * tone + 0.05 * generator.standard_normal(len(time)))
        words = [*generator.choice(WORDS, 12), *["uh"] * (6 * ill)]
        (folder / f"{name}.txt").write_text(" ".join(generator.permutation(words)))
        rows.append(
            {
                "id": name,
                "speaker": name,
                "audio": f"{name}.wav",
                "transcript": f"{name}.txt",
                "label": ["HC", "MCI", "HC", "dementia"][n % 4],
                "split": "test" if n >= speakers * 2 // 3 else "train",
                "score": "" if n in (2, speakers - 1) else 29 - 8 * label - n % 3,
                "age": 60 + n % 7,
                "sex": "fm"[n // 2 % 2],
            }
        )
    return write_rows(folder / "manifest.csv", rows)


def clinic(folder, people=48):
    """A two-site study as a clinic would keep it: no id, its own headings and classes, and two tasks a person."""
    import openpyxl

    generator, book = np.random.default_rng(0), openpyxl.Workbook()
    book.active.append(["Memory clinic study"])
    book.active.append(["Patient", "Site", "Task", "Recording", "Group", "MoCA", "Education", "Language"])
    (folder / "audio").mkdir(parents=True)
    for n in range(people):
        ill, site, years = n % 2, ["Leeds", "York"][n >= people // 2], int(generator.integers(8, 20))
        for task in ("cookie", "fluency"):
            time = np.arange(generator.integers(12000, 24000)) / 16000
            tone = np.sin(2 * np.pi * (300 + 600 * ill + 800 * generator.random()) * time)
            write_wav(
                folder / (file := f"audio/P{n:03}_{task}.wav"), 0.2 * tone + 0.05 * generator.standard_normal(len(time))
            )
            book.active.append(
                [f"P{n:03}", site, task, file, ["SCD", "aMCI"][ill], 27 - 4 * ill - n % 5, years, "English"]
            )
    book.save(folder / "study.xlsx")
    return folder / "study.xlsx"


CLINIC = {"data.label_column": "Group", "data.score_column": "MoCA", "data.cases": "aMCI", "data.controls": "SCD"}
