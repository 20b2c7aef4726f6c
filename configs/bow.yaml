# Bow: a Mk2 at a higher clock.
extends: mk2
chip:
  clock: 1.85 GHz               # published
