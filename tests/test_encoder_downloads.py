"""Real encoders of each family give transformers' embeddings. Without a network these skip.

The large ones, 2.5 GB in all, run only if FASTCLS_LARGE_MODELS is set.
"""

import os

import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from tiny_encoders import TEXTS, download_or_skip, pooled

large = pytest.mark.skipif(
    not os.environ.get("FASTCLS_LARGE_MODELS"), reason="FASTCLS_LARGE_MODELS is not set"
)


@pytest.mark.parametrize(
    ("name", "prefix", "max_length", "normalized"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", "", 256, True),
        ("intfloat/e5-small-v2", "query: ", 512, True),
        *(
            pytest.param(name, "", max_length, False, marks=large)
            for name, max_length in [
                ("distilbert/distilbert-base-uncased", 512),
                ("FacebookAI/roberta-base", 512),
                ("FacebookAI/xlm-roberta-base", 512),
                ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 128),
            ]
        ),
    ],
)
def test_embeddings_match_transformers(name, prefix, max_length, normalized):
    encoder = download_or_skip(name, prefix=prefix)
    assert encoder.tokenizer.max_length == max_length
    texts = [*TEXTS, " ".join(TEXTS * 2)]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batch = tokenizer([prefix + text for text in texts], padding=True, return_tensors="pt")
    with torch.no_grad():
        model = transformers.AutoModel.from_pretrained(name)
        expected = pooled(model, batch.input_ids, batch.attention_mask)
    expected = torch.nn.functional.normalize(expected) if normalized else expected
    assert_allclose(encoder.embed(texts), expected, rtol=0, atol=1e-4)
