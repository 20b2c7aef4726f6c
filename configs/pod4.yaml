# Four Mk2 chips behind one gateway.
extends: mk2
chips: 4
