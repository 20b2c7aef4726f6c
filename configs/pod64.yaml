# Four groups like pod16, joined in a ring by their gateways.
extends: mk2
chips: 64
link:
  group_chips: 16               # assumed
