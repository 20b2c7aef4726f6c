# Sixteen Mk2 chips in a ladder, behind four gateways.
extends: mk2
chips: 16
