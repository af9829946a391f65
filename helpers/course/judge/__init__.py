"""The judge behind `add2sort check`, and `exporting`, which makes an entry for a leaderboard.

`examining` leads, and fills in one of `reports`. Every step that touches the submission runs in a
worker process: `loading`, then the `trials` that decide the verdict, `times`, and the hazards
of `exercises.rules`.
"""
