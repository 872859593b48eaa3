"""How the files here were made. Later versions must open them, so add files and replace none."""

from pathlib import Path

import numpy as np

import fastcls
from fastcls import nn, optim

FOLDER = Path(__file__).parent


def table():
    """Every kind of column, with enough rows and levels for effects and an embedding."""
    rng, rows = np.random.default_rng(0), 5000
    price, shop, mood = (rng.integers(count, size=rows) for count in (60, 70, 2))
    X = {
        "price": (price / 2).tolist(),
        "gap": [i % 5 if i % 7 else None for i in range(rows)],
        "shop": [f"s{i}" for i in shop],
        "city": rng.choice(["Oslo", "東京", None], rows).tolist(),
        "size": rng.choice(["small", "big"], rows).tolist(),
        "day": [f"2024-03-{1 + i % 28:02}" for i in range(rows)],
        "note": [f"{['bad', 'good'][m]} item {i % 9}" for i, m in enumerate(mood)],
    }
    y = price % 2 + shop % 2 + mood + rng.normal(size=rows) > 1.5
    options = {"ordinal": {"size": ["small", "big"]}, "text": ["note"], "hidden_sizes": [4]}
    model = fastcls.TabularClassifier(**options, members=2, random_state=0).fit(X, y)
    return model, {name: values[:6] for name, values in X.items()}


def texts(model):
    X = ["很好吃", "太难吃了", "very tasty 🙂", "awful Straße", "बहुत अच्छा।", "cold"] * 10
    return model.fit(X, ["good", "bad"] * 30), ["好吃", "tasty 🙂", "AWFUL strasse", "अच्छा।", ""]


def run(checkpoint, **options):
    """Train with dropout, shuffling, Adam and a schedule. Return the model and the history."""
    fastcls.manual_seed(0)
    x = np.sin(np.arange(240, dtype=np.float32) ** 2).reshape(80, 3)
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.2), nn.Linear(4, 2))
    optimizer = optim.AdamW(model.parameters(), 0.05)
    return model, fastcls.fit(
        model,
        (x, (x[:, 0] > x[:, 1]).astype(np.int64)),
        loss=nn.CrossEntropyLoss(),
        optimizer=optimizer,
        scheduler=optim.lr_scheduler.CosineAnnealingLR(optimizer, 16),
        batch_size=16,
        validation=0.2,
        patience=3,
        checkpoint=checkpoint,
        **options,
    )


if __name__ == "__main__":
    sequence = fastcls.SequenceClassifier(embedding_size=4, hidden_size=4, random_state=0)
    for kind, (model, rows) in {
        "tabular": table(),
        "text": texts(fastcls.TextClassifier(random_state=0)),
        "sequence": texts(sequence),
    }.items():
        metadata = {"rows": rows, "probabilities": model.predict_proba(rows)}
        model.save(FOLDER / f"{kind}.fastcls", metadata)
    run(FOLDER / "checkpoint.safetensors", epochs=2)
    print("The losses of the whole run:", run(None, epochs=4)[1]["loss"])
