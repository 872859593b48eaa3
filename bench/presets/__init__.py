"""The presets beside CatBoost and LightGBM, on 18 public tables: `python -m bench.presets`."""
