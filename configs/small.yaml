# A Mk2 with 16 tiles a chip, for tests and quick experiments.
extends: mk2
chip:
  tiles: 16
