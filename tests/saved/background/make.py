"""How this file was made: `python tests/saved/background/make.py`. It is never made again.

It has a background for explanations, and holds some rows and its importances as its metadata.
"""

from pathlib import Path

from fastcls import TabularClassifier

ROWS = [
    {"size": i % 7 or None, "city": "abc"[i % 3], "note": f"{('fine', 'dull')[i % 2]} film"}
    for i in range(60)
]

if __name__ == "__main__":
    model = TabularClassifier(text=["note"], hidden_sizes=[4], members=1, random_state=0)
    model.fit(ROWS, [i % 2 and i % 3 for i in range(60)])
    metadata = {"rows": ROWS[:6], "importances": model.feature_importances_}
    model.save(Path(__file__).with_name("table.fastcls"), metadata)
