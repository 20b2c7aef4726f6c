# Bow: a Mk2 at a higher clock.
extends: mk2
chip:
  clock: 1.85 GHz               # published
energy:
  clock: 1.85 GHz               # assumed: its better power supply gives this clock at Mk2's voltage
