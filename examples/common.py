"""What the examples share: made-up data for when they get no file, and the lessons' pictures."""

import argparse
from pathlib import Path

import numpy as np


def made_up_patients(count=759):
    """Return rows of eight measurements from -1 to 1 and a diagnosis that is partly chance."""
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (count, 8))
    risk = 0.7 + 2.5 * x[:, 0] - 2 * x[:, 1] + x[:, 2] + 3 * x[:, 3] * x[:, 4]
    return np.column_stack([x, risk > random.logistic(size=count)]).astype(np.float32)


def made_up_surnames(count, seed):
    """Return (name, language) pairs of three invented languages, which differ in their endings."""
    random = np.random.default_rng(seed)
    syllables = [consonant + vowel for consonant in "bdklmnprstv" for vowel in "aeiou"]
    endings = {"Northern": ["sen", "vik"], "Southern": ["ni", "tti"], "Eastern": ["v", "ski"]}
    pairs = []
    for language in random.choice(list(endings), count).tolist():
        stem = "".join(random.choice(syllables, random.integers(1, 4)))
        pairs.append((stem.capitalize() + random.choice(endings[language]), language))
    return pairs


def made_up_questions(count, seed):
    """Return (text, label) pairs. Only the order of two neighbouring words tells the label."""
    random = np.random.default_rng(seed)
    phrases = {"question": ["is", "it"], "statement": ["it", "is"], "other": ["is", "so", "it"]}
    pairs = []
    for label in random.choice(list(phrases), count).tolist():
        before, after = (
            [f"word{i}" for i in random.integers(50, size=n)] for n in random.integers(6, size=2)
        )
        pairs.append((" ".join(before + phrases[label] + after), label))
    return pairs


def lesson_parser(description):
    """Return a parser with the option that every lesson has."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--pictures", type=Path, metavar="FOLDER", help="draw into this folder")
    return parser


def new_figure(width, height):
    """Return an empty matplotlib figure of a size in inches."""
    import matplotlib as mpl
    from matplotlib.figure import Figure

    mpl.rcParams.update(
        {
            "font.size": 9,
            "axes.titlesize": 10,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
        }
    )
    return Figure((width, height), layout="constrained")


def save_figure(figure, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    print(f"drew {path}")
