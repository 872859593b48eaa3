"""How these files were made: `PYTHONPATH=tests python tests/saved/encoders/make.py`.

They are never made again. Each holds some rows and their probabilities as its metadata.
"""

import os
import tempfile
from pathlib import Path

from tiny_encoders import make_tokenizer
from transformers import BertConfig, BertModel

from fastcls import TabularClassifier, TextClassifier
from fastcls.models import encoder_head

FOLDER = Path(__file__).resolve().parent
TEXTS = [f"{clue} {word}" for clue in ("fine film", "dull plot") for word in "abcdefghijkl"]
LABELS = ["good"] * 12 + ["bad"] * 12
NEW_TEXTS = ["a fine cast", "", None, "the plot is thin, " * 30]


def save(name, model, rows):
    metadata = {"rows": rows, "probabilities": model.predict_proba(rows)}
    model.save(FOLDER / f"{name}.fastcls", metadata)


def table(texts):
    return [{"size": i % 5, "text": text} for i, text in enumerate(texts)]


if __name__ == "__main__":
    encoder_head._WIDTH = 4  # for small files
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sizes = {"hidden_size": 6, "num_attention_heads": 2, "intermediate_size": 4}
        config = BertConfig(vocab_size=90, num_hidden_layers=1, max_position_embeddings=16, **sizes)
        BertModel(config).save_pretrained("tiny")
        make_tokenizer("bert").save("tiny/tokenizer.json")
        shared = {"encoder": "tiny", "random_state": 0}
        for name in ("frozen", "fine_tuned"):
            model = TextClassifier(fine_tune=name != "frozen", char_ngrams=None, **shared)
            save(name, model.fit(TEXTS, LABELS), NEW_TEXTS)
        model = TabularClassifier(text=["text"], hidden_sizes=[4], members=2, **shared)
        save("table", model.fit(table(TEXTS), LABELS), table(NEW_TEXTS))
